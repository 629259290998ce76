"""Expands iCalendar data into the events of a period."""

import datetime as dt
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import icalendar
import recurring_ical_events

import kota_core

Event = dict[str, Any]

# The library reads dates and floating times in the zone of whatever they are compared with, so it is asked for more
# than the period, and the caller cuts it to size in the user's zone.
_MARGIN = dt.timedelta(days=2)
_COMPONENT = r"^BEGIN:{0}[ \t]*\n.*?^END:{0}[ \t]*$"
_FLAGS = re.I | re.M | re.S


def expand(data: bytes, start: dt.datetime, end: dt.datetime, zone: dt.tzinfo) -> tuple[list[Event], list[str]]:
    """The events in and around a period, and a sentence for each event that cannot be read."""
    text = _text_of(data)
    if not re.match(r"\s*BEGIN:VCALENDAR", text, re.I):
        raise kota_core.ToolError("it is not iCalendar data. Give an .ics file, or a feed's own address")
    blocks = re.findall(_COMPONENT.format("VEVENT"), text, _FLAGS)
    if not re.search(r"END:VCALENDAR\s*\Z", text[-200:], re.I) or len(blocks) != len(
        re.findall(r"^BEGIN:VEVENT", text, _FLAGS)
    ):
        raise kota_core.ToolError("it is cut short. Export it again")
    heading = ["BEGIN:VCALENDAR", *re.findall(r"^X-WR-TIMEZONE[:;].*", text, re.I | re.M)[:1]]
    try:
        # Parsing a VTIMEZONE makes its name known to the events that are parsed after it.
        icalendar.Calendar.from_ical(_calendar(heading[:1], re.findall(_COMPONENT.format("VTIMEZONE"), text, _FLAGS)))
    except Exception as error:
        raise kota_core.ToolError(f"a time zone in it cannot be read: {error}") from None

    first, last = (start - _MARGIN).date(), (end + _MARGIN).date()
    series = defaultdict(list)
    for number, block in enumerate(blocks):
        series[_property(block, "UID") or number].append(block)
    events: list[Event] = []
    problems = []
    for versions in series.values():
        if len(versions) > 1 or _may_touch(versions[0], first, last):
            try:
                events += list(_occurrences(_calendar(heading, versions), first, last, zone))
            except Exception as error:  # The libraries raise many kinds, and one bad event must not hide the rest.
                problems.append(f"the event {_property(versions[0], 'SUMMARY')!r} cannot be read: {error!s:.200}")
    return events, problems


def _text_of(data: bytes) -> str:
    encoding = json.detect_encoding(data)  # It knows byte order marks, and UTF-16 without one.
    if not encoding.startswith("utf-8"):
        data = data.decode(encoding, "replace").encode()
    # Lines are joined before decoding, because a fold may fall inside a character.
    data = re.sub(rb"\n[ \t]", b"", re.sub(rb"\r\n?", b"\n", data))
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", "replace")
    return "\n".join(line.rstrip(" \t") for line in text.split("\n") if line.strip())


def _calendar(heading: list[str], components: list[str]) -> bytes:
    return "\n".join([*heading, *components, "END:VCALENDAR\n"]).encode()


def _property(block: str, name: str) -> str:
    match = re.search(rf'^{name}(?:;(?:"[^"\n]*"|[^":\n])*)?:(.*)', block, re.I | re.M)
    return match[1] if match else ""


def _may_touch(block: str, first: dt.date, last: dt.date) -> bool:
    """False only for an event that is plainly outside the period. Parsing years of those would take seconds."""
    start = _property(block, "DTSTART")[:8]
    end = _property(block, "DTEND")[:8] or start
    if not re.fullmatch(r"\d{16}", start + end) or _property(block, "RDATE"):
        return True
    if start > f"{last:%Y%m%d}":
        return False
    if (duration := _property(block, "DURATION")) and not re.fullmatch(r"PT(1?\dH)?(\d{1,3}M)?(\d\d?S)?", duration):
        return True
    if rule := _property(block, "RRULE"):
        until = re.search(r"UNTIL=(\d{8})", rule)
        return not (until and start == end and until[1] < f"{first:%Y%m%d}")
    return max(start, end) >= f"{first:%Y%m%d}"


def _occurrences(source: bytes, first: dt.date, last: dt.date, zone: dt.tzinfo) -> Iterator[Event]:
    if re.search(rb"^RRULE.*FREQ=(SECONDLY|MINUTELY)", source, re.I | re.M):
        raise ValueError("it repeats more often than hourly")
    calendar = icalendar.Calendar.from_ical(source)
    for event in calendar.events:
        if "DTSTART" not in event:
            raise ValueError("it has no DTSTART")
        start: Any = event["DTSTART"]
        if isinstance(start.dt, dt.datetime) and not start.dt.tzinfo and "TZID" in start.params:
            raise ValueError(f"its time zone {start.params['TZID']!r} is unknown")
    for event in recurring_ical_events.of(calendar).between(first, last):
        if str(event.get("STATUS", "")).upper() != "CANCELLED":
            yield {
                "title": str(event.get("SUMMARY", "")),
                "start": _placed(event["DTSTART"].dt, zone),
                "end": _placed(event["DTEND"].dt, zone),
                "location": str(event.get("LOCATION", "")) or None,
            }


def _placed(moment: dt.date, zone: dt.tzinfo) -> dt.date:
    """A floating time is the same wall time wherever the user is."""
    return moment.replace(tzinfo=zone) if isinstance(moment, dt.datetime) and not moment.tzinfo else moment
