"""Reminders and to-do lists."""

from typing import Annotated

import attrs

import kota_core
from kota_dates import Clock
from kota_storage import Storage

from ._migrations import MIGRATIONS
from ._reminders import SECTION_CAP, Reminders


@attrs.frozen
class _Settings:
    days_ahead: Annotated[int, "How many days ahead the briefing looks.", {"minimum": 0, "maximum": 36_500}] = 7


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    reminders = _build(bundle)
    for reader in (reminders.list, reminders.list_lists, reminders.search):
        bundle.add_tool(reader, read_only=True, open_world=False)
    for writer in (reminders.create, reminders.complete, reminders.snooze):
        bundle.add_tool(writer, destructive=False, open_world=False)
    for overwriter in (reminders.update, reminders.delete):
        bundle.add_tool(overwriter, destructive=True, open_world=False)


@kota_core.hookimpl
def kota_context_sections(bundle: kota_core.Bundle) -> list[kota_core.Section]:
    return [
        kota_core.Section("due_reminders", _build(bundle).section, cap=SECTION_CAP, order=40, tool="reminders_list")
    ]


def _build(bundle: kota_core.Bundle) -> Reminders:
    database = bundle.gateway.service(Storage).database(bundle.key, MIGRATIONS)
    return Reminders(database, bundle.gateway.service(Clock), bundle.settings(_Settings).days_ahead)
