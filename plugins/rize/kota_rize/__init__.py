"""Rize time tracking."""

import datetime as dt
from typing import Annotated, Any

import attrs

import kota_core
from kota_dates import Clock
from kota_oauth import Account, KeyAccount, connect, connection
from kota_outbound import Outbound


@attrs.frozen(eq=False, repr=False, slots=False)
class _Settings:
    api_key: Annotated[str | None, "A key from Rize's settings."] = None
    base_url: Annotated[str, "The GraphQL endpoint."] = "https://api.rize.io/api/v1/graphql"


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    settings, gateway = bundle.settings(_Settings), bundle.gateway
    account = KeyAccount(bundle, "Rize", {"api_key": settings.api_key}, where="https://app.rize.io (Settings, API)")

    def build() -> object:
        from ._tracking import Tracking

        api = gateway.service(Outbound).api("Rize", settings.base_url, auth=account.authorize, only_objects=True)
        tracking = Tracking(api, gateway.service(Clock))
        for reader in (tracking.current_user, tracking.recent_projects, tracking.recent_tasks, tracking.time_entries):
            bundle.add_tool(reader, read_only=True)
        return tracking

    connect(bundle, account, build)


@kota_core.hookimpl
def kota_logins(bundle: kota_core.Bundle) -> list[Account]:
    return [connection(bundle).account]


@kota_core.hookimpl
def kota_snapshot_contributors(bundle: kota_core.Bundle) -> list[tuple[str, Any]]:
    def day_so_far(moment: dt.datetime) -> Any:
        tracking = connection(bundle).client()
        return tracking and tracking.snapshot(moment)

    return [(bundle.key, day_so_far)]
