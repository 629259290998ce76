"""A log of each day's food, supplements, activity and notes."""

from typing import Annotated, Any

import attrs

import kota_core
from kota_dates import Clock
from kota_storage import Storage

from ._daily import Daily
from ._migrations import MIGRATIONS


@attrs.frozen
class _Settings:
    template: Annotated[dict[str, Any], "What daily_get_template gives to fill in."] = attrs.Factory(
        lambda: {"checklist": {}, "meals": [], "exceptions": [], "notes": []}
    )


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    database = bundle.gateway.service(Storage).database(bundle.key, MIGRATIONS)
    daily = Daily(database, bundle.gateway.service(Clock), bundle.settings(_Settings).template)
    for reader in (daily.get_template, daily.get_day, daily.list_days):
        bundle.add_tool(reader, read_only=True, open_world=False)
    # Appending can replace the day's summary and checklist values, so it is not merely additive.
    for overwriter in (daily.log_day, daily.append_entries, daily.delete_day):
        bundle.add_tool(overwriter, destructive=True, open_world=False)
