"""Planned posts."""

import kota_core
from kota_dates import Clock
from kota_storage import Storage

from ._items import Items
from ._migrations import MIGRATIONS


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    database = bundle.gateway.service(Storage).database(bundle.key, MIGRATIONS)
    items = Items(database, bundle.gateway.service(Clock))
    for reader in (items.get_item, items.list_items):
        bundle.add_tool(reader, read_only=True, open_world=False)
    bundle.add_tool(items.create_item, destructive=False, open_world=False)
    for overwriter in (items.update_item, items.delete_item):
        bundle.add_tool(overwriter, destructive=True, open_world=False)
