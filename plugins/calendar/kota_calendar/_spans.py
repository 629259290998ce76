"""When an event begins and ends. As in Google's API, an all-day event ends on the day after its last."""

import datetime as dt

from kota_core import JSON, ToolError
from kota_dates import Clock

_DAY = dt.timedelta(days=1)
_HOUR = dt.timedelta(hours=1)


def from_wire(edge: JSON) -> dt.date:
    return dt.date.fromisoformat(edge["date"]) if edge.get("date") else dt.datetime.fromisoformat(edge["dateTime"])


def to_wire(edge: dt.date) -> JSON:
    return {"dateTime": edge.isoformat(timespec="seconds")} if isinstance(edge, dt.datetime) else {"date": str(edge)}


def span(
    clock: Clock, start: str | None, end: str | None, current: tuple[dt.date, dt.date] | None
) -> tuple[dt.date, dt.date]:
    """The edges that the arguments ask for. What they leave open comes from `current`."""
    first = current[0] if current and not start else clock.read_moment(start or "", "start")
    is_timed = isinstance(first, dt.datetime)
    if isinstance(first, dt.datetime):
        first = first.astimezone(dt.UTC)  # so that a length is elapsed time, also when the clocks change
    if end:
        last = clock.read_moment(end, "end")
        if isinstance(last, dt.datetime) != is_timed:
            raise ToolError("start and end: give both a time, or neither for an all-day event.")
        last = last if is_timed else last + _DAY
    elif current and isinstance(current[0], dt.datetime) == is_timed:
        last = first + (current[1] - current[0])
    else:
        last = first + (_HOUR if is_timed else _DAY)
    if last < first or (last == first and not is_timed):
        raise ToolError(f"end: is before the start, {clock.write(first)}. Give a later end, with its date.")
    return first, last
