"""Webhook events. Other plugins join in through the hooks `kota_webhook_verifiers` and `kota_webhook_handlers`."""

import datetime as dt
from collections.abc import Callable
from typing import Any

import kota_core
from kota_dates import Clock
from kota_storage import Storage

from ._inbox import Inbox
from ._migrations import MIGRATIONS
from ._receiver import Receiver
from ._reports import Reports
from ._settings import Settings, usable_sources


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    gateway, settings = bundle.gateway, bundle.settings(Settings)
    database, clock = gateway.service(Storage).database(bundle.key, MIGRATIONS), gateway.service(Clock)
    inbox, reports = Inbox(database, clock, dt.timedelta(hours=settings.duplicate_hours)), Reports(database, clock)
    receiver = Receiver(bundle, inbox, usable_sources(settings.sources, gateway), settings.max_body_bytes)
    bundle.provide(Inbox, inbox)
    for path in ("/webhooks/{source}", "/webhooks/{source}/{type}"):
        bundle.add_route(path, receiver.receive, methods=["POST"], public=True)
    for tool in (
        reports.list_dates,
        reports.get_events,
        reports.get_event,
        reports.search,
        reports.get_by_type,
        reports.aggregate,
    ):
        bundle.add_tool(tool, read_only=True, open_world=False)
    bundle.add_tool(inbox.mark_processed, destructive=False, open_world=False)


@kota_core.hookimpl
def kota_context_sections(bundle: kota_core.Bundle) -> list[kota_core.Section]:
    def count() -> int:
        return bundle.gateway.service(Inbox).unprocessed()

    return [kota_core.Section("unprocessed_webhooks", count, order=50, tool="webhooks_get_events")]


@kota_core.hookimpl
def kota_suggestion_rules(bundle: kota_core.Bundle) -> list[tuple[str, object]]:
    return [("webhooks_get_events", bundle.gateway.service(Inbox).suggest)]


@kota_core.hookimpl
def kota_hookspecs() -> list[kota_core.Hook[Any]]:
    return [
        kota_core.Hook(
            "kota_webhook_verifiers",
            tuple[str, Callable[..., Any]],
            "Return ways to check a sender: a scheme's name, and its function.",
        ),
        kota_core.Hook(
            "kota_webhook_handlers",
            tuple[str, Callable[..., Any]],
            "Return what reacts to an event: its `source/type`, and a function.",
        ),
    ]
