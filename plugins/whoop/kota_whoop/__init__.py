"""WHOOP recovery, sleep, strain and workouts."""

import datetime as dt
from typing import Annotated, Any

import attrs

import kota_core
from kota_dates import Clock
from kota_oauth import Account, OAuthAccount, OAuthSettings, connect, connection
from kota_outbound import Outbound

_DATA = ("profile", "body_measurement", "recovery", "sleep", "workout", "cycles")


@attrs.frozen(eq=False, repr=False, slots=False)
class _Settings(OAuthSettings):
    base_url: Annotated[str, "WHOOP's API."] = "https://api.prod.whoop.com/developer/v2"


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    settings, gateway = bundle.settings(_Settings), bundle.gateway
    account = OAuthAccount(
        bundle,
        "WHOOP",
        settings,
        authorize_url="https://api.prod.whoop.com/oauth/oauth2/auth",
        token_url="https://api.prod.whoop.com/oauth/oauth2/token",
        scopes=lambda: ["offline", *(f"read:{data}" for data in _DATA)],
        where="https://developer-dashboard.whoop.com",
        redirect_uri="http://localhost:8085/callback",
        needs_secret=True,
        refresh_params={"scope": "offline"},
    )

    def build() -> object:
        from ._health import Health, judge

        api = gateway.service(Outbound).api(
            "WHOOP", settings.base_url, auth=account.authorize, judge=judge, only_objects=True
        )
        health = Health(api, gateway.service(Clock))
        health.add_tools(bundle)
        return health

    connect(bundle, account, build)


@kota_core.hookimpl
def kota_logins(bundle: kota_core.Bundle) -> list[Account]:
    return [connection(bundle).account]


@kota_core.hookimpl
def kota_snapshot_contributors(bundle: kota_core.Bundle) -> list[tuple[str, Any]]:
    def latest(moment: dt.datetime) -> Any:
        health = connection(bundle).client()
        return health and health.snapshot(moment)

    return [(bundle.key, latest)]


@kota_core.hookimpl
def kota_webhook_verifiers() -> list[tuple[str, Any]]:
    from ._webhooks import verify

    return [("whoop", verify)]
