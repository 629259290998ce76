"""The service that knows the user's zone."""

import datetime as dt
import functools
from collections.abc import Mapping
from typing import Any

import kota_core

from ._days import DateOrder, Lean, Unreadable


class Clock:
    """Reading methods raise a `ToolError` that names the argument, the cause and the fix.

    `lean` says which way "Friday" or "March 3" points: to the future for a due date, to the past for a log.
    """

    def __init__(self, timezone: str | None = None, date_order: DateOrder | None = None) -> None:
        self._timezone = timezone
        self._date_order = date_order

    @functools.cached_property
    def zone(self) -> dt.tzinfo:
        import zoneinfo

        try:
            if self._timezone:
                return zoneinfo.ZoneInfo(self._timezone)
            import tzlocal

            return tzlocal.get_localzone()
        except (LookupError, ValueError, OSError):
            cause = f"{self._timezone!r} is not a time zone" if self._timezone else "the system's zone is unknown"
            raise kota_core.ToolError(
                f"timezone: {cause}. Set timezone in kota.toml, or KOTA_TIMEZONE, to a name such as Europe/Berlin."
            ) from None

    def now(self) -> dt.datetime:
        return dt.datetime.now(self.zone)

    def today(self) -> dt.date:
        return self.now().date()

    def start_of(self, moment: dt.date) -> dt.datetime:
        """The first instant of a day in the user's zone. A datetime is its own start."""
        if isinstance(moment, dt.datetime):
            return moment
        return dt.datetime.combine(moment, dt.time(), self.zone)

    def end_of(self, moment: dt.date) -> dt.datetime:
        """The first instant after a day in the user's zone. A datetime is its own end."""
        return moment if isinstance(moment, dt.datetime) else self.start_of(moment + dt.timedelta(1))

    def read_moment(self, text: str, argument: str, lean: Lean = "future") -> dt.date | dt.datetime:
        """A date, or a datetime in the user's zone if the text has a time."""
        moment = self._read(text, argument, lean)
        return moment.astimezone(self.zone) if isinstance(moment, dt.datetime) else moment

    def read_date(self, text: str, argument: str, lean: Lean = "future") -> dt.date:
        """The day that the text names, or on which its instant falls in the user's zone."""
        moment = self._read(text, argument, lean)
        if not isinstance(moment, dt.datetime):
            return moment
        # Programs write a plain day as its midnight, often in UTC; converting that would give the day before.
        return moment.date() if moment.time() == dt.time() else moment.astimezone(self.zone).date()

    def write(self, moment: dt.date) -> str:
        """ISO 8601; an instant is given to the second, in the user's zone."""
        if isinstance(moment, dt.datetime):
            return moment.astimezone(self.zone).isoformat(timespec="seconds")
        return moment.isoformat()

    def show(self, record: Mapping[str, Any], *fields: str) -> dict[str, Any]:
        """A record, or these fields of it, for a model to read: dates written out, and nulls left out."""
        values = ((field, record[field]) for field in fields or record)
        return {
            field: self.write(value) if isinstance(value, dt.date) else value
            for field, value in values
            if value is not None
        }

    def _read(self, text: str, argument: str, lean: Lean) -> dt.date | dt.datetime:
        from ._moments import read_moment

        now = self.now()
        try:
            return read_moment(text, now, lean, self._date_order)
        except Unreadable as cause:
            raise kota_core.ToolError(
                f"{argument}: {text[:100]!r} {cause}. Write YYYY-MM-DD or YYYY-MM-DD HH:MM; today is {now.date()}."
            ) from None
