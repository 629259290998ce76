"""Expands iCalendar data into the events of a period."""

import datetime as dt
import json
import re
from collections.abc import Iterator
from typing import Any

import icalendar
import recurring_ical_events

import kota_core

from ._sieve import series_near
from ._zones import define, renamed

Event = dict[str, Any]

# The library reads dates and floating times in the zone of whatever they are compared with, so it is asked for more
# than the period, and the caller cuts it to size in the user's zone.
_MARGIN = dt.timedelta(days=2)
_COMPONENT = r"\n(BEGIN:{0}\n(?:(?!END:{0}\n).*\n)*+END:{0})"
_FLAGS = re.I
_LISTS = re.compile(r'^((?:RRULE|EXRULE|RDATE|EXDATE)(?:;(?:"[^"\n]*"|[^":\n])*)?:)(.*)', re.I | re.M)


def expand(data: bytes, start: dt.datetime, end: dt.datetime, zone: dt.tzinfo) -> tuple[list[Event], list[str]]:
    """The events in and around a period, and a sentence for each event that cannot be read."""
    text = _text_of(data)
    if not re.match(r"\s*BEGIN:VCALENDAR", text, re.I):
        raise kota_core.ToolError("it is not iCalendar data. Give an .ics file, or a feed's own address")
    blocks = re.findall(_COMPONENT.format("VEVENT"), text, _FLAGS)
    if not re.search(r"END:VCALENDAR\s*\Z", text[-200:], re.I) or len(blocks) != len(
        re.findall(r"\nBEGIN:VEVENT", text, _FLAGS)
    ):
        raise kota_core.ToolError("it is cut short. Export it again")
    heading = ["BEGIN:VCALENDAR", *re.findall(r"\n(X-WR-TIMEZONE[:;].*)", text, re.I)[:1]]
    zones = define(re.findall(_COMPONENT.format("VTIMEZONE"), text, _FLAGS))

    first, last = (start - _MARGIN).date(), (end + _MARGIN).date()
    events: list[Event] = []
    problems = []
    for title, versions in series_near(blocks, f"{first:%Y%m%d}", f"{last:%Y%m%d}"):
        try:
            source = _calendar(heading, [renamed(version, zones) for version in versions])
            events += list(_occurrences(source, first, last, zone))
        except Exception as error:  # The libraries raise many kinds, and one bad event must not hide the rest.
            problems.append(f"the event {title!r} cannot be read: {error!s:.200}")
    return events, problems


def _text_of(data: bytes) -> str:
    encoding = json.detect_encoding(data)  # It knows byte order marks, and UTF-16 without one.
    if not encoding.startswith("utf-8"):
        data = data.decode(encoding, "replace").encode()
    # Lines are joined before decoding, because a fold may fall inside a character.
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\n ", b"").replace(b"\n\t", b"")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", "replace")
    # Exchange writes a space after each comma of a list, where none may stand.
    text = _LISTS.sub(lambda found: found[1] + "".join(found[2].split()), text)
    return "\n".join(line.rstrip(" \t") for line in text.split("\n") if line.strip())


def _calendar(heading: list[str], components: list[str]) -> bytes:
    return "\n".join([*heading, *components, "END:VCALENDAR\n"]).encode()


def _occurrences(source: bytes, first: dt.date, last: dt.date, zone: dt.tzinfo) -> Iterator[Event]:
    if re.search(rb"^RRULE.*FREQ=(SECONDLY|MINUTELY)", source, re.I | re.M):
        raise ValueError("it repeats more often than hourly")
    calendar = icalendar.Calendar.from_ical(source)
    for event in calendar.events:
        if "DTSTART" not in event:
            raise ValueError("it has no DTSTART")
        start: Any = event["DTSTART"]
        if isinstance(start.dt, dt.datetime) and not start.dt.tzinfo and "TZID" in start.params:
            raise ValueError(f"its time zone {start.params['TZID']!r} is unknown, or its definition is faulty")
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
