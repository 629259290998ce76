"""Summaries of Stripe payments."""

from typing import Annotated, Any

import attrs

import kota_core
from kota_dates import Clock
from kota_oauth import Account, KeyAccount, connect, connection
from kota_outbound import Outbound

# Without it, replies have the shapes of the account's own version, however old.
_VERSION = {"Stripe-Version": "2026-12-16.endive"}


@attrs.frozen(eq=False, repr=False, slots=False)
class _Settings:
    api_key: Annotated[str | None, "A restricted key that may read."] = None
    base_url: Annotated[str, "Stripe's API."] = "https://api.stripe.com/v1"


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    settings, gateway = bundle.settings(_Settings), bundle.gateway
    account = KeyAccount(bundle, "Stripe", {"api_key": settings.api_key}, where="https://dashboard.stripe.com/apikeys")

    def build() -> None:
        from ._activity import Activity

        api = gateway.service(Outbound).api(
            "Stripe", settings.base_url, auth=account.authorize, headers=_VERSION, only_objects=True
        )
        bundle.add_tool(Activity(api, gateway.service(Clock)).activity_summary, read_only=True)

    connect(bundle, account, build)


@kota_core.hookimpl
def kota_logins(bundle: kota_core.Bundle) -> list[Account]:
    return [connection(bundle).account]


@kota_core.hookimpl
def kota_webhook_verifiers() -> list[tuple[str, Any]]:
    from ._webhooks import verify

    return [("stripe", verify)]
