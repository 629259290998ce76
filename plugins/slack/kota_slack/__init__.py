"""Read Slack conversations, as the user."""

from typing import Annotated, Any

import attrs

import kota_core
from kota_dates import Clock
from kota_oauth import Account, KeyAccount, OAuthAccount, OAuthSettings, connect, connection
from kota_outbound import Outbound

_KINDS = ("channels", "groups", "im", "mpim")
_SCOPES = [*(f"{kind}:{access}" for kind in _KINDS for access in ("read", "history")), "users:read"]
_APPS = "https://api.slack.com/apps"


@attrs.frozen(eq=False, repr=False, slots=False)
class _Settings(OAuthSettings):
    token: Annotated[str | None, "A user token (xoxp-…), in place of OAuth."] = None
    base_url: Annotated[str, "Slack's Web API."] = "https://slack.com/api"


def _read_token(reply: kota_core.JSON) -> kota_core.JSON:
    """The user's token is under `authed_user` at first, beside any bot's, and at the top in a refresh."""
    if not reply.get("ok"):
        is_revoked = reply.get("error") in ("invalid_refresh_token", "token_revoked", "token_expired")
        return {"error": "invalid_grant" if is_revoked else reply.get("error")}
    token = reply if reply.get("token_type") == "user" else reply.get("authed_user", {})
    return {**token, "scope": token.get("scope", "").replace(",", " ")}


def _account(bundle: kota_core.Bundle, settings: _Settings) -> Account:
    if settings.token:
        return KeyAccount(bundle, "Slack", {"token": settings.token}, where=_APPS)
    return OAuthAccount(
        bundle,
        "Slack",
        settings,
        authorize_url="https://slack.com/oauth/v2/authorize",
        token_url="https://slack.com/api/oauth.v2.access",
        scopes=lambda: _SCOPES,
        where=f"{_APPS} (turn PKCE on)",
        redirect_uri="http://localhost:8085/callback",
        scope_params=lambda scopes: {"user_scope": ",".join(scopes)},
        read_token=_read_token,
    )


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    settings, gateway = bundle.settings(_Settings), bundle.gateway
    account = _account(bundle, settings)

    def build() -> None:
        from ._conversations import Conversations, judge

        api = gateway.service(Outbound).api(
            "Slack", settings.base_url, auth=account.authorize, judge=judge, only_objects=True
        )
        conversations = Conversations(api, gateway.service(Clock))
        for reader in (conversations.list_conversations, conversations.get_messages):
            bundle.add_tool(reader, read_only=True)

    connect(bundle, account, build)


@kota_core.hookimpl
def kota_logins(bundle: kota_core.Bundle) -> list[Account]:
    return [connection(bundle).account]


@kota_core.hookimpl
def kota_webhook_verifiers() -> list[tuple[str, Any]]:
    from ._webhooks import verify

    return [("slack", verify)]
