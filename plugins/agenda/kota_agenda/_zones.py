"""The time zones that a calendar defines for itself.

icalendar keeps such zones by name for the whole process, and the first definition wins. Outlook calls many different
zones "Customized Time Zone", so each is given a name that is made from its definition.
"""

import contextlib
import hashlib
import re
import zoneinfo
from collections.abc import Iterable, Mapping

import icalendar

_NAME = re.compile(r"^TZID(?:;[^:\n]*)?:(.*)", re.I | re.M)
_USE = re.compile(
    r'^((?:DTSTART|DTEND|EXDATE|RDATE|RECURRENCE-ID)(?:;[^;:\n]*)*?;TZID=)("[^"\n]*"|[^;:\n]*)', re.I | re.M
)


def define(blocks: Iterable[str]) -> dict[str, str]:
    """Make these VTIMEZONE blocks known to the library. Returns its name for each name in the file."""
    names = {}
    for block in blocks:
        found = _NAME.search(block)
        if not found or _is_standard(name := _plain(found[1])):
            continue
        unique = f"kota-{hashlib.sha256(block.encode()).hexdigest()}"
        # The libraries raise many kinds. Each event in a zone that cannot be read is reported in its turn.
        with contextlib.suppress(Exception):
            icalendar.Timezone.from_ical(_NAME.sub(f"TZID:{unique}", block))
            names[name] = unique
    return names


def renamed(event: str, names: Mapping[str, str]) -> str:
    return _USE.sub(lambda found: found[1] + names.get(_plain(found[2]), found[2]), event) if names else event


def _plain(name: str) -> str:
    """A name is escaped where it is defined, and quoted where it is used."""
    return re.sub(r"\\([,;:\\])", r"\1", name).strip('" /')


def _is_standard(name: str) -> bool:
    try:
        zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        return False
    return True
