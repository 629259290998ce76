"""Reminders and to-do lists."""

import kota_core
from kota_dates import Clock
from kota_storage import Storage

from ._migrations import MIGRATIONS
from ._reminders import SECTION_CAP, Reminders


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    reminders = _build(bundle)
    for reader in (reminders.list, reminders.list_lists, reminders.search):
        bundle.add_tool(reader, read_only=True, open_world=False)
    for writer in (reminders.create, reminders.complete):
        bundle.add_tool(writer, destructive=False, open_world=False)
    bundle.add_tool(reminders.delete, destructive=True, open_world=False)


@kota_core.hookimpl
def kota_context_sections(bundle: kota_core.Bundle) -> list[kota_core.Section]:
    return [
        kota_core.Section("due_reminders", _build(bundle).section, cap=SECTION_CAP, order=40, tool="reminders_list")
    ]


def _build(bundle: kota_core.Bundle) -> Reminders:
    database = bundle.gateway.service(Storage).database(bundle.key, MIGRATIONS)
    return Reminders(database, bundle.gateway.service(Clock))
