"""Merges the user's calendars: the configured sources, and those that other plugins offer."""

import asyncio
import datetime as dt
import logging
from collections.abc import Sequence
from typing import Annotated, Any

import kota_core
from kota_dates import Clock

from ._sources import Source

Event = dict[str, Any]

SECTION_CAP = 15
_LONGEST_PERIOD = dt.timedelta(days=367)

log = logging.getLogger("kota.agenda")


class Agenda:
    def __init__(self, bundle: kota_core.Bundle, clock: Clock, sources: Sequence[Source], timeout: float) -> None:
        self._bundle = bundle
        self._clock = clock
        self.sources = sources
        self._timeout = timeout

    async def list_events(
        self,
        call: kota_core.Call,
        start: str = "today",
        end: Annotated[str | None, "A date counts whole. Default: the day of start"] = None,
        limit: Annotated[int, {"minimum": 1, "maximum": 200}] = 50,
        offset: Annotated[int, {"minimum": 0}] = 0,
    ) -> Event:
        """See what is on the user's calendars, all merged, on a day or in a period."""
        first, last = await self._bundle.run(self._read_period, start, end)
        if not self._own_sources() and not self._offered():
            if self._bundle.user is not None:
                raise kota_core.ToolError("You have no calendar here. The owner's are not shared.")
            raise kota_core.ToolError("No calendar is set up. Add .ics files or feeds to agenda.sources in kota.toml.")
        events, problems = await self._merge(first, last, call.caller)
        page: Event = {"events": [self._clock.show(event) for event in events[offset : offset + limit]]}
        if offset + limit < len(events):
            page["next_offset"] = offset + limit
        return page | ({"unavailable": problems} if problems else {})

    async def section(self, caller: kota_core.Caller) -> list[Event]:
        today = await self._bundle.run(self._clock.today)
        events = await self._whole(self._clock.start_of(today), self._clock.end_of(today), caller)
        now = self._clock.now()
        # Over the cap, what has already ended is the first to go.
        if len(events) > SECTION_CAP:
            events.sort(key=lambda event: self._clock.start_of(event["end"]) < now)
        return [self._clock.show(event | {"calendar": None}) for event in events]

    async def in_progress(self, moment: dt.datetime) -> list[Event] | None:
        events = await self._whole(
            moment, moment + dt.timedelta(seconds=1), kota_core.Caller(user=kota_core.current_user())
        )
        return [self._clock.show(event) for event in events] or None

    def _read_period(self, start: str, end: str | None) -> tuple[dt.datetime, dt.datetime]:
        first = self._clock.start_of(self._clock.read_moment(start, "start"))
        last = self._clock.end_of(self._clock.read_moment(end, "end") if end else first.date())
        if not dt.timedelta() < last - first <= _LONGEST_PERIOD:
            raise kota_core.ToolError("end: must be after start, by at most a year.")
        return first, last

    def _own_sources(self) -> Sequence[Source]:
        """Those of the settings are the owner's."""
        return self.sources if self._bundle.user is None else ()

    def _offered(self) -> list[tuple[str, Any]]:
        """One without tools can only come from the owner's settings."""
        gateway = self._bundle.gateway
        offered = list(gateway.collect("kota_calendars"))
        if self._bundle.user is None:
            return offered
        usable = gateway.shared_bundles | {tool.source for tool in gateway.catalog.values()}
        return [(name, read) for name, read in offered if name in usable]

    def _may_see(self, calendar: str, caller: kota_core.Caller) -> bool:
        """One that is named after a bundle with tools of its own is for those who may read that bundle."""
        gateway = self._bundle.gateway
        has_tools = any(tool.source == calendar for tool in gateway.catalog.values())
        return not has_tools or gateway.gate.may_read(calendar, caller)

    async def _whole(self, start: dt.datetime, end: dt.datetime, caller: kota_core.Caller) -> list[Event]:
        """Fails where `_merge` would give a part, which a reader could take for the whole."""
        events, problems = await self._merge(start, end, caller)
        if problems:
            raise kota_core.ToolError(" ".join(problems))
        return events

    async def _merge(
        self, start: dt.datetime, end: dt.datetime, caller: kota_core.Caller
    ) -> tuple[list[Event], list[str]]:
        clock, run = self._clock, self._bundle.run

        async def ask(read: Any) -> tuple[list[Event], list[str]]:
            events = []
            try:
                for event in await run(read, start, end):
                    events.append(_checked(event))
            except kota_core.KotaError as error:
                return events, [str(error)]
            return events, []

        reads = [
            (source.name, run(source.read, start, end, clock.zone, self._timeout)) for source in self._own_sources()
        ]
        reads += [(name, ask(read)) for name, read in self._offered() if self._may_see(name, caller)]
        waits = (asyncio.wait_for(read, self._timeout) for _, read in reads)
        merged: dict[tuple[str, float, float], Event] = {}
        problems = []
        for (name, _), outcome in zip(reads, await asyncio.gather(*waits, return_exceptions=True), strict=True):
            events, causes = ([], [self._explain(name, outcome)]) if isinstance(outcome, BaseException) else outcome
            problems += [f"{name}: {cause.rstrip('.')}." for cause in causes]
            for event in events:
                is_all_day = not isinstance(event["start"], dt.datetime)
                begins, ends = (clock.start_of(event[edge]).timestamp() for edge in ("start", "end"))
                if begins < end.timestamp() and (ends > start.timestamp() or begins >= start.timestamp()):
                    extras = {"all_day": is_all_day or None, "calendar": name}
                    merged.setdefault((event["title"], begins, ends), event | extras)
        return [merged[key] for key in sorted(merged, key=lambda key: (key[1], key[2], key[0]))], problems

    def _explain(self, name: str, error: BaseException) -> str:
        if isinstance(error, TimeoutError):
            return f"no answer in {self._timeout:g} s"
        if isinstance(error, kota_core.KotaError):
            return str(error)
        log.error("The calendar %s failed", name, exc_info=error)
        return f"it failed with {type(error).__name__}; the log has more"


def _checked(event: Event) -> Event:
    for edge in ("start", "end"):
        moment = event[edge]
        if not isinstance(moment, dt.date) or (isinstance(moment, dt.datetime) and not moment.tzinfo):
            raise TypeError(f"An event's {edge} must be a date or an aware datetime.")
    return {**event, "title": str(event["title"] or "")}
