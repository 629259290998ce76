"""Summaries of GitHub activity."""

from typing import Annotated, Any

import attrs

import kota_core
from kota_dates import Clock
from kota_oauth import Account, KeyAccount, connect, connection
from kota_outbound import Outbound


@attrs.frozen(eq=False, repr=False, slots=False)
class _Settings:
    token: Annotated[str | None, "A personal access token."] = None
    base_url: Annotated[str, "The GraphQL endpoint."] = "https://api.github.com/graphql"


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    settings, gateway = bundle.settings(_Settings), bundle.gateway
    account = KeyAccount(bundle, "GitHub", {"token": settings.token}, where="https://github.com/settings/tokens")

    def build() -> None:
        from ._activity import Activity, judge

        api = gateway.service(Outbound).api(
            "GitHub", settings.base_url, auth=account.authorize, judge=judge, only_objects=True
        )
        bundle.add_tool(Activity(api, gateway.service(Clock)).activity_summary, read_only=True)

    connect(bundle, account, build)


@kota_core.hookimpl
def kota_logins(bundle: kota_core.Bundle) -> list[Account]:
    return [connection(bundle).account]


@kota_core.hookimpl
def kota_webhook_verifiers() -> list[tuple[str, Any]]:
    from ._webhooks import verify

    return [("github", verify)]
