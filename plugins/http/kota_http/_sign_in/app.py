"""An entry's `oauth` keys, as the SDK's settings."""

import secrets
import time
from collections.abc import Callable, Mapping
from functools import partial

import httpx2
from mcp.client.oauth import (
    AssertionProvider,
    OAuthApp,
    RegisteredClient,
    ServerSettings,
    UserAuth,
    client_credentials,
    jwt_bearer,
)

from kota_core import JSON, ConfigError, http_client_options
from kota_http._sign_in.account import Account
from kota_http._sign_in.dpop import BindingSteps
from kota_http._sign_in.enterprise import IdentityProvider
from kota_http._sign_in.store import Store

_ASSERTION_SECONDS = 300


class App:
    """KOTA as the OAuth client of one entry. Make it on a thread. Raises `ConfigError`."""

    def __init__(self, account: Account, environ: Mapping[str, str] | None = None) -> None:
        """`environ` says whom to trust. A link gives its server's, and by default it is the gateway's."""
        self._account = account
        self._new_client: Callable[[], httpx2.AsyncClient] = partial(
            httpx2.AsyncClient,
            **http_client_options(account.gateway.environ if environ is None else environ, account.url),
        )
        self._sign = _signer(account.oauth) if "privateKey" in account.oauth else None
        self.provider = IdentityProvider(account, self._new_client) if account.is_enterprise else None
        self.found_issuer: str | None = account.notes().get("issuers", {}).get(account.oauth.get("clientId"))
        """That of a `clientId` which has no `issuer`. It is kept, so that a server cannot send the secret elsewhere."""

    @property
    def lacks_issuer(self) -> bool:
        return "clientId" in self._account.oauth and not (self._account.oauth.get("issuer") or self.found_issuer)

    async def find_issuer(self) -> None:
        if self.lacks_issuer:
            self.found_issuer = (await self.auth(inherited=False).discover()).authorization_server.issuer

    def auth(self, *, inherited: bool, redirect: str | None = None) -> UserAuth:
        account = self._account
        try:
            app = OAuthApp(
                "KOTA",
                store=Store(account),
                client_metadata_url=account.oauth.get("clientMetadataUrl"),
                server_settings={account.url: self._settings(redirect)},
                steps=BindingSteps(account.oauth.get("dpop")),
                http_client_factory=self._new_client,
            )
        except ValueError:
            keys = [key for key in ("clientMetadataUrl", "redirectUri", "resource", "issuer") if key in account.oauth]
            raise ConfigError(f"oauth: check {', '.join(keys)}. Each is a plain URL, without # or a user.") from None
        return app.auth(account.url, user_id="owner", account=None if inherited else account.label)

    def _settings(self, redirect: str | None) -> ServerSettings:
        given, client = self._account.oauth, None
        if "clientId" in given and not self.lacks_issuer:
            client = RegisteredClient(
                issuer=given.get("issuer") or self.found_issuer or "",
                client_id=given["clientId"],
                client_secret=given.get("clientSecret") or None,
                assertion_provider=self._sign,
            )
        has_grant = self._account.is_unattended and client is not None
        grant = jwt_bearer(self.provider.vouch) if self.provider else client_credentials
        omitted: dict[str, str | None] = {"resource": None} if given.get("resource") is False else {}
        audience = {"audience": given["audience"]} if "audience" in given else {}
        return ServerSettings(
            client=client,
            issuer=given.get("issuer"),
            grant=grant if has_grant else None,
            scopes=given.get("scopes", [] if has_grant else None),
            # A resource that is not sent need not be that of the server's metadata.
            resource=self._account.url if omitted else given.get("resource"),
            authorization_params=omitted | audience,
            token_params=(omitted | audience) if has_grant else omitted,
            redirect_uri=redirect,
            allow_fixed_redirect_uri="redirectUri" in given
            or "clientMetadataUrl" in given
            or self._account.user is not None,
            assume_pkce_support=given.get("assumePkce", False),
            skip_issuer_metadata_validation=given.get("skipIssuerCheck", False),
            allow_insecure_http=given.get("allowHttp", False),
        )


def _signer(given: JSON) -> AssertionProvider:
    """Proves who the app is with its key in place of a secret, as in RFC 7523."""
    import jwt

    def signed(audience: str) -> str:
        now, app = int(time.time()), given["clientId"]
        claims = {"iss": app, "sub": app, "aud": audience, "iat": now, "exp": now + _ASSERTION_SECONDS}
        algorithm = given.get("signingAlgorithm", "RS256")
        return jwt.encode({**claims, "jti": secrets.token_hex(16)}, given["privateKey"], algorithm)

    async def provide(audience: str) -> str:
        return signed(audience)

    try:
        signed("")
    except (jwt.PyJWTError, ValueError, TypeError, AttributeError, NotImplementedError):
        raise ConfigError("oauth.privateKey: expected a key in PEM form that suits oauth.signingAlgorithm.") from None
    return provide
