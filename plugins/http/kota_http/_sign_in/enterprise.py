"""Enterprise-managed authorization: the company's identity provider vouches for the user, and no server asks again.

Its ID token is exchanged for a grant (an ID-JAG), which the server's issuer takes in place of a consent.
"""

import time
from collections.abc import Callable

import httpx2
import jwt
from mcp.client.oauth import (
    AuthorizationRequiredError,
    AuthorizationServerMetadata,
    Discovery,
    GrantContext,
    OAuthApp,
    OAuthError,
    OAuthSteps,
    OAuthUnavailableError,
    RegisteredClient,
    ServerSettings,
    StepContext,
    UserAuth,
)

from kota_http._sign_in.account import Account
from kota_http._sign_in.store import Store

_EXCHANGE = {
    "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
    "requested_token_type": "urn:ietf:params:oauth:token-type:id-jag",
    "subject_token_type": "urn:ietf:params:oauth:token-type:id_token",
}
_SCOPES = ("openid", "offline_access")
_MARGIN_SECONDS = 30


class _OpenIdSteps(OAuthSteps):
    async def discover(self, ctx: StepContext, /) -> Discovery:
        """The SDK's own would take the provider for an MCP server."""
        try:
            async with (ctx.http_client_factory or httpx2.AsyncClient)() as client:
                answer = await client.get(f"{ctx.server_url.rstrip('/')}/.well-known/openid-configuration")
            metadata = AuthorizationServerMetadata.model_validate_json(answer.raise_for_status().content)
        except (httpx2.HTTPError, ValueError) as error:
            problem = "The identity provider gave no OpenID configuration. Check oauth.idpIssuer"
            raise OAuthUnavailableError(problem, reason="server_unavailable") from error
        if metadata.issuer.rstrip("/") != ctx.server_url.rstrip("/"):
            raise OAuthError("The identity provider has another name. Check oauth.idpIssuer", reason="invalid_response")
        endpoints = (metadata.token_endpoint, metadata.authorization_endpoint or metadata.token_endpoint)
        if not all(each.startswith(("https://", f"{ctx.server_url.rstrip('/')}/")) for each in endpoints):
            raise OAuthError("The identity provider names an address without TLS", reason="invalid_response")
        return Discovery(authorization_server=metadata, resource=ctx.server_url)


class IdentityProvider:
    """Entries with the same provider, app and `account` share one sign-in there."""

    def __init__(self, account: Account, new_client: Callable[[], httpx2.AsyncClient]) -> None:
        self._account, self._new_client = account, new_client
        self._issuer: str = account.oauth["idpIssuer"]
        self._client = RegisteredClient(
            issuer=self._issuer,
            client_id=account.oauth["idpClientId"],
            client_secret=account.oauth.get("idpClientSecret"),
        )

    def auth(self, redirect: str | None = None) -> UserAuth:
        settings = {self._issuer: self._settings(redirect)}
        app = OAuthApp(
            "KOTA",
            store=Store(self._account),
            server_settings=settings,
            steps=_OpenIdSteps(),
            http_client_factory=self._new_client,
        )
        label = f"{self._client.client_id} {self._account.oauth.get('account', '')}"
        return app.auth(self._issuer, user_id="owner", account=label)

    async def is_signed_in(self) -> bool:
        return "idpIdToken" in self._account.oauth or (await self.auth().status()).state == "authorized"

    async def vouch(self, wanted: GrantContext) -> str:
        """The grant for one server's issuer."""
        id_token, steps = await self._id_token(), _OpenIdSteps()
        context = StepContext(
            server_url=self._issuer, settings=self._settings(None), http_client_factory=self._new_client
        )
        params = {**_EXCHANGE, "subject_token": id_token, "audience": wanted.issuer, "resource": wanted.resource}
        try:
            issued = await steps.request_tokens(
                context, await steps.discover(context), self._client, wanted.scopes, **params
            )
        except OAuthUnavailableError:
            raise
        except OAuthError as error:
            refusal = f"The identity provider refused to vouch for you ({error.error_code or 'no reason given'})"
            raise OAuthError(refusal, reason="not_vouched_for") from None
        return issued.access_token

    async def _id_token(self) -> str:
        if given := self._account.oauth.get("idpIdToken"):
            return str(given)
        tokens = await (auth := self.auth()).get_tokens()
        if tokens is None or not _is_fresh(tokens.extra.get("id_token")):
            tokens = await auth.refresh()
        if not _is_fresh(tokens.extra.get("id_token")):
            raise AuthorizationRequiredError("The identity provider gave no current ID token", reason="no_tokens")
        return str(tokens.extra["id_token"])

    def _settings(self, redirect: str | None) -> ServerSettings:
        given = self._account.oauth
        return ServerSettings(
            client=self._client,
            scopes=_SCOPES,
            authorization_params={"resource": None},
            token_params={"resource": None},
            redirect_uri=redirect,
            allow_fixed_redirect_uri="redirectUri" in given,
            assume_pkce_support=given.get("assumePkce", False),
            allow_insecure_http=given.get("allowHttp", False),
        )


def _is_fresh(id_token: object) -> bool:
    """It is not verified here, since it only goes back to the provider that gave it."""
    try:
        return bool(
            jwt.decode(str(id_token), options={"verify_signature": False})["exp"] > time.time() + _MARGIN_SECONDS
        )
    except (jwt.PyJWTError, KeyError, TypeError):
        return False
