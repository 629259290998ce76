"""Sets aside the events that plainly miss a period, by their text: parsing years of them would take seconds.

Days are compared as YYYYMMDD, and the period has a margin that covers zones and short events. What is in doubt is kept.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

_PROPERTY = re.compile(
    r'\n(UID|SUMMARY|DTSTART|DTEND|DURATION|RRULE|RDATE|RECURRENCE-ID)(;(?:"[^"\n]*"|[^":\n])*)?:(.*)', re.I
)
_DAY = re.compile(r"\d{8}")
_SHORT_DURATION = re.compile(r"PT(1?\dH)?(\d{1,2}M)?(\d\d?S)?")


class _Outline:
    def __init__(self, block: str) -> None:
        self.block = block
        found = [(name.upper(), parameters, value) for name, parameters, value in _PROPERTY.findall(block)]
        # The first of a name wins: those of an alarm come later.
        values: dict[str, str] = {name: value for name, _, value in reversed(found)}
        self.uid, self.title, self.rule = (values.get(name, "") for name in ("UID", "SUMMARY", "RRULE"))
        self.start = values.get("DTSTART", "")[:8]
        self.end = values.get("DTEND", self.start)[:8]
        self.replaces = values.get("RECURRENCE-ID", "")[:8]
        self.is_plain = bool(
            all(_DAY.fullmatch(day) for day in (self.start, self.end, self.replaces or self.start))
            and _SHORT_DURATION.fullmatch(values.get("DURATION", "PT"))
            and "RDATE" not in values
            and sum(name == "RRULE" for name, _, _ in found) <= 1
            and not any("RANGE=" in parameters.upper() for _, parameters, _ in found)
        )
        # Whether each occurrence ends on the day that it starts, or the next.
        self.is_short = self.is_plain and 0 <= int(self.end) - int(self.start) <= 1

    def may_touch(self, first: str, last: str) -> bool:
        if not self.is_plain or first <= self.replaces <= last:
            return True
        if min(self.start, self.end) > last:
            return False
        if self.rule:
            until = re.search(r"UNTIL=(\d{8})", self.rule)
            return not (until and self.is_short and max(until[1], self.end) < first)
        return max(self.start, self.end) >= first


def series_near(blocks: Sequence[str], first: str, last: str) -> Iterator[tuple[str, list[str]]]:
    """The title and the VEVENT blocks of each series that may have an occurrence between two days."""
    series = defaultdict(list)
    for number, outline in enumerate(map(_Outline, blocks)):
        series[outline.uid or number].append(outline)
    for outlines in series.values():
        near = {outline.replaces for outline in outlines if outline.may_touch(first, last)}
        if not near:
            continue
        # A long occurrence that starts before the period may reach into it, so every change to one matters.
        if all(outline.is_plain and (outline.is_short or outline.replaces) for outline in outlines):
            outlines = [outline for outline in outlines if not outline.replaces or outline.replaces in near]
        yield outlines[0].title, [outline.block for outline in outlines]
