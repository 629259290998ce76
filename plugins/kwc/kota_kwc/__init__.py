"""Kendama World Cup practice."""

import kota_core
from kota_dates import Clock
from kota_storage import Storage

from ._migrations import MIGRATIONS
from ._practice import Practice


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    database = bundle.gateway.service(Storage).database(bundle.key, MIGRATIONS)
    practice = Practice(database, bundle.gateway.service(Clock))
    for reader in (
        practice.get_lineup,
        practice.list_runs,
        practice.get_trick_stats,
        practice.get_run_stats,
        practice.get_trend,
    ):
        bundle.add_tool(reader, read_only=True, open_world=False)
    bundle.add_tool(practice.add_run, destructive=False, open_world=False)
    for overwriter in (practice.set_lineup, practice.update_run, practice.delete_run):
        bundle.add_tool(overwriter, destructive=True, open_world=False)
