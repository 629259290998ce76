"""The period that a report covers."""

import datetime as dt

from kota_core import ToolError
from kota_dates import Clock


def read_period(clock: Clock, start: str | None, end: str | None, *, days: int = 7) -> tuple[dt.datetime, dt.datetime]:
    """The first instant of a past period, and the first after it. A date counts whole, in the user's zone.

    `end` defaults to today, and `start` to the `days` days that end with it.
    """
    last = clock.read_moment(end, "end", "past") if end else clock.today()
    first = clock.read_moment(start, "start", "past") if start else None
    if first is None:
        first = last - dt.timedelta(days if isinstance(last, dt.datetime) else days - 1)
    since, until = clock.start_of(first), clock.end_of(last)
    if until <= since:
        raise ToolError(f"end: {clock.write(last)} is not after start, {clock.write(first)}. Give a later end.")
    return since, until
