"""The user's calendars, merged. Other plugins offer theirs through the hook `kota_calendars`."""

from collections.abc import Callable
from typing import Annotated, Any

import attrs

import kota_core
from kota_dates import Clock

from ._agenda import SECTION_CAP, Agenda
from ._sources import Source


@attrs.frozen
class _Settings:
    sources: Annotated[tuple[str, ...], "Paths of .ics files, and addresses of feeds."] = ()
    timeout: Annotated[float, "Seconds to wait for each calendar.", {"exclusiveMinimum": 0}] = 15


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    settings = bundle.settings(_Settings)
    sources = [Source(address.strip(), bundle.gateway.home) for address in settings.sources]
    for source in sources:
        bundle.gateway.secrets.add(source.url)
    agenda = Agenda(bundle, bundle.gateway.service(Clock), sources, settings.timeout)
    bundle.provide(Agenda, agenda)
    bundle.add_tool(agenda.list_events, read_only=True)


@kota_core.hookimpl
def kota_context_sections(bundle: kota_core.Bundle) -> list[kota_core.Section]:
    async def read(caller: kota_core.Caller) -> object:
        return await bundle.gateway.service(Agenda).section(caller)

    return [kota_core.Section("calendar_today", read, cap=SECTION_CAP, order=10, tool="agenda_list_events")]


@kota_core.hookimpl
def kota_context_imports(bundle: kota_core.Bundle) -> list[str]:
    return [module for source in bundle.gateway.service(Agenda).sources for module in source.modules]


@kota_core.hookimpl
def kota_snapshot_contributors(bundle: kota_core.Bundle) -> list[tuple[str, object]]:
    return [(bundle.key, bundle.gateway.service(Agenda).in_progress)]


@kota_core.hookimpl
def kota_hookspecs() -> list[kota_core.Hook[Any]]:
    return [
        kota_core.Hook(
            "kota_calendars",
            tuple[str, Callable[..., Any]],
            "Return calendars: a name, and a function from a start and an end to events.",
        )
    ]
