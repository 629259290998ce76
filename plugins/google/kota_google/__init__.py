"""One Google sign-in. A bundle names its scopes in the hook `kota_google_scopes`, and uses the service `Google`."""

import copy
from typing import Any

import kota_core
from kota_oauth import Account, OAuthAccount, OAuthSettings
from kota_outbound import Api, Outbound, Reply, Request, Send

__all__ = ["Google"]

_RATE_LIMITS = ("rateLimitExceeded", "userRateLimitExceeded")


class Google:
    """`account` is for `kota_oauth.connect`. Without `has_app`, nobody can sign in until the gateway restarts."""

    def __init__(self, bundle: kota_core.Bundle) -> None:
        settings = bundle.settings(OAuthSettings)
        self._gateway = bundle.gateway
        self.has_app = bool(settings.client_id)
        self.account: Account = OAuthAccount(
            bundle,
            "Google",
            settings,
            authorize_url="https://accounts.google.com/o/oauth2/v2/auth",
            token_url="https://oauth2.googleapis.com/token",
            scopes=self._scopes,
            where="https://console.cloud.google.com/auth/clients (type: Desktop app)",
            redirect_uri="http://127.0.0.1:0/",
            needs_secret=True,
            # Without both, a second sign-in brings no refresh token.
            authorize_params={"access_type": "offline", "prompt": "consent"},
        )

    def api(self, title: str, base_url: str, *, bundle: kota_core.Bundle | None = None) -> Api:
        """One of Google's APIs, as the user. If its `bundle` is shared, it is as the owner."""

        def authorize(request: Request, send: Send) -> Reply:
            with kota_core.acting_as(bundle.user if bundle else self.account.user):
                return self.account.authorize(request, send)

        return self._gateway.service(Outbound).api(title, base_url, auth=authorize, judge=_judge, only_objects=True)

    def login_as(self, name: str) -> Account:
        """The same sign-in under a bundle's own name, for `kota_logins`."""
        alias = copy.copy(self.account)
        alias.name = name
        return alias

    def _scopes(self) -> list[str]:
        if not (scopes := sorted(set(self._gateway.collect("kota_google_scopes")))):
            raise kota_core.KotaError("No enabled bundle uses Google. Install or enable gmail or calendar first.")
        return scopes


def _judge(reply: Reply) -> None:
    """Google reports some rate limits as 403."""
    error = reply.body.get("error")
    causes = error.get("errors", ()) if reply.status == 403 and isinstance(error, dict) else ()
    if any(cause.get("reason") in _RATE_LIMITS for cause in causes):
        reply.status = 429


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    bundle.provide(Google, Google(bundle))


@kota_core.hookimpl
def kota_logins(bundle: kota_core.Bundle) -> list[Account]:
    return [bundle.gateway.service(Google).account]


@kota_core.hookimpl
def kota_hookspecs() -> list[kota_core.Hook[Any]]:
    return [kota_core.Hook("kota_google_scopes", str, "Return the OAuth scopes that the Google sign-in must ask for.")]
