"""An account that is signed in to with OAuth's authorization code flow, and kept fresh."""

import asyncio
import json
import time
from collections.abc import Callable, Collection, Mapping
from typing import Annotated

import attrs

from kota_auth import UserAccount
from kota_core import JSON, Bundle, KotaError, ToolError
from kota_outbound import ApiError, Outbound, Reply, Request, Send

from ._account import Account, SignedOut
from ._users import UsersSignIn

_EARLY_SECONDS = 60


@attrs.frozen(eq=False, repr=False, slots=False)
class OAuthSettings:
    """Subclass it to add a bundle's own settings."""

    client_id: Annotated[str | None, "The id of the app that you registered with the service."] = None
    client_secret: Annotated[str | None, "The app's secret, if the service wants one."] = None
    redirect_uri: Annotated[str | None, "The app's redirect address, if not the usual one."] = None
    authorize_url: Annotated[str | None, "In place of the service's sign-in page."] = None
    token_url: Annotated[str | None, "In place of the service's token endpoint."] = None


class OAuthAccount(Account):
    """`where` tells where an app is registered. Port 0 in `redirect_uri` means any free port.

    For a service that strays from RFC 6749: `authorize_params` and `refresh_params` are added to those requests,
    `scope_params` replaces the parameter `scope`, and `read_token` turns a token reply into the standard one.
    """

    def __init__(
        self,
        bundle: Bundle,
        title: str,
        settings: OAuthSettings,
        *,
        authorize_url: str,
        token_url: str,
        scopes: Callable[[], Collection[str]],
        where: str,
        redirect_uri: str = "http://127.0.0.1:8085/callback",
        needs_secret: bool = False,
        authorize_params: Mapping[str, str] | None = None,
        refresh_params: Mapping[str, str] | None = None,
        scope_params: Callable[[Collection[str]], Mapping[str, str]] = lambda scopes: {"scope": " ".join(scopes)},
        read_token: Callable[[JSON], JSON] = lambda reply: reply,
    ) -> None:
        super().__init__(bundle, title)
        self._settings = settings
        self._authorize_url = settings.authorize_url or authorize_url
        self._token_url = settings.token_url or token_url
        self._redirect_uri = settings.redirect_uri or redirect_uri
        self._scopes = scopes
        self._where = where
        self._needed = ["client_id", "client_secret"] if needs_secret else ["client_id"]
        self._authorize_params = authorize_params or {}
        self._refresh_params = refresh_params or {}
        self._scope_params = scope_params
        self._read_token = read_token

    def check(self, scopes: Collection[str] = ()) -> None:
        if lacking := sorted(set(scopes) - set(self._token().get("scopes", ()))):
            problem = f"The {self.title} sign-in lacks {', '.join(lacking)}."
            raise self._signed_out(problem, f"{self._again()} Allow that too.")

    def authorize(self, request: Request, send: Send) -> Reply:
        token = self._token()
        if time.time() > token.get("expires_at", float("inf")) - _EARLY_SECONDS:
            token = self._refresh(token)
        request.headers["Authorization"] = f"Bearer {token['access_token']}"
        if (reply := send(request)).status == 401:
            # The service did nothing with a request that it refused, so even a send may go again.
            request.headers["Authorization"] = f"Bearer {self._refresh(token)['access_token']}"
            if (reply := send(request)).status == 401:
                raise self._signed_out(f"{self.title} refused a fresh token ({reply.message or 401}).", self._again())
        return reply

    async def sign_in(self, *, paste: bool) -> None:
        from ._consent import ask_consent

        page, client_id, params = self._consent()
        await asyncio.to_thread(self._redeem, ask_consent(page, client_id, self._redirect_uri, params, paste))

    def for_users(self) -> UserAccount | None:
        has_app = all(getattr(self._settings, name) for name in self._needed)
        return UsersSignIn(self, self._gateway, self._consent, self._redeem) if has_app else None

    def _consent(self) -> tuple[str, str, dict[str, str]]:
        """The service's page, the app's id, and what else to ask that page for."""
        self._check_app()
        self._gateway.service(Outbound).api(self.title, self._authorize_url)  # refuses a page without TLS
        params = {**self._scope_params(self._scopes()), **self._authorize_params}
        return self._authorize_url, str(self._settings.client_id), params

    def _redeem(self, grant: Mapping[str, str]) -> None:
        try:
            token = self._ask_for_token("authorization_code", grant, {"scopes": list(self._scopes())})
        except _Refused as refusal:
            raise KotaError(f"{self.title} refused the sign-in ({refusal}). {self._check_settings()}") from None
        self._save(token)

    def _again(self) -> str:
        return f"Run `kota auth {self.name}`."

    def _check_settings(self) -> str:
        return (
            f"Check {' and '.join(self._needed)} under [{self._table}] in kota.toml. Then run `kota auth {self.name}`."
        )

    def _check_app(self) -> None:
        if not all(getattr(self._settings, name) for name in self._needed):
            redirect = "" if ":0/" in self._redirect_uri else f", with the redirect {self._redirect_uri}"
            raise SignedOut(
                f"{self.title} is not set up. Register an app at {self._where}{redirect}. "
                f"Set {' and '.join(self._needed)} under "
                f"[{self._table}] in kota.toml, run `kota auth {self.name}`, and restart."
            )

    def _token(self) -> JSON:
        self._check_app()
        return self._usable(self._load())

    def _usable(self, token: JSON) -> JSON:
        if token.get("revoked"):
            raise self._signed_out(
                f"The {self.title} sign-in has expired or been revoked.", self._again(), revoked=True
            )
        if not token.get("access_token"):
            raise self._signed_out(f"Not signed in to {self.title}.", self._again())
        return token

    def _refresh(self, stale: JSON) -> JSON:
        """Under the store's lock, so that a rotating refresh token is spent once and its successor is kept."""

        def renew(text: str | None) -> str | None:
            token = self._parse(text)
            if token != stale:
                return text  # another call or process was first
            if not token.get("refresh_token"):
                return json.dumps({"revoked": True})
            grant = {"refresh_token": token["refresh_token"], **self._refresh_params}
            try:
                return json.dumps(self._ask_for_token("refresh_token", grant, token))
            except _Refused as refusal:
                if refusal.code == "invalid_grant":
                    return json.dumps({"revoked": True})
                raise ToolError(
                    f"{self.title} did not renew the sign-in ({refusal}). {self._check_settings()}"
                ) from None

        return self._usable(self._parse(self._store.update(self._key, renew)))

    def _ask_for_token(self, grant_type: str, grant: Mapping[str, str], previous: JSON) -> JSON:
        """The record to store. What the reply leaves out is kept from `previous`."""
        from authlib.oauth2.rfc6749.parameters import prepare_token_request

        app: JSON = {"client_id": self._settings.client_id, "client_secret": self._settings.client_secret}
        endpoint = self._gateway.service(Outbound).api(
            f"{self.title}'s sign-in service", self._token_url, only_objects=True
        )
        try:
            body = endpoint.request("POST", "", form=prepare_token_request(grant_type, **grant, **app))
        except ApiError as error:
            if error.reply is None or error.status not in (400, 401):
                cause = str(error).partition(". ")[0]
                raise ToolError(f"{cause}. Try again later.") from None
            body = error.reply.body or {"error": error.reply.message}
        reply = self._read_token(body)
        if not reply.get("access_token"):
            raise _Refused(str(reply.get("error") or "no token"), reply.get("error_description"))
        token: JSON = {name: previous[name] for name in ("refresh_token", "scopes") if name in previous}
        token |= {name: reply[name] for name in ("access_token", "refresh_token") if reply.get(name)}
        if reply.get("scope"):
            token["scopes"] = reply["scope"].split()
        if reply.get("expires_in"):
            token["expires_at"] = time.time() + float(reply["expires_in"])
        return token


class _Refused(Exception):
    def __init__(self, code: str, description: str | None) -> None:
        super().__init__(f"{code}: {description}"[:300] if description else code)
        self.code = code
