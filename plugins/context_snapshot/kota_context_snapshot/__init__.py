"""Snapshots from a phone. Other plugins add their state through the hook `kota_snapshot_contributors`."""

from collections.abc import Callable
from typing import Annotated, Any

import attrs

import kota_core
from kota_dates import Clock
from kota_storage import Storage

from ._migrations import MIGRATIONS
from ._snapshots import Snapshots


@attrs.frozen
class _Settings:
    deadline: Annotated[float, "Seconds to wait for each bundle's state.", {"exclusiveMinimum": 0}] = 5


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    database = bundle.gateway.service(Storage).database(bundle.key, MIGRATIONS)
    snapshots = Snapshots(bundle, database, bundle.gateway.service(Clock), bundle.settings(_Settings).deadline)
    bundle.provide(Snapshots, snapshots)
    bundle.add_tool(snapshots.get_recent, read_only=True, open_world=False)


@kota_core.hookimpl
def kota_webhook_handlers(bundle: kota_core.Bundle) -> list[tuple[str, object]]:
    return [("ios/context-snapshot", bundle.gateway.service(Snapshots).capture)]


@kota_core.hookimpl
def kota_hookspecs() -> list[kota_core.Hook[Any]]:
    return [
        kota_core.Hook(
            "kota_snapshot_contributors",
            tuple[str, Callable[..., Any]],
            "Return parts of a snapshot: a name, and a function of its moment.",
        )
    ]
