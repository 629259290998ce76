"""How often a reminder comes back."""

import calendar
import datetime as dt
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from kota_core import ToolError

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_WORDS = {word: {n} for n, day in enumerate(_DAYS) for word in (day, day[:3])}
_DAY_WORDS |= {"weekday": {0, 1, 2, 3, 4}, "weekend": {5, 6}}
_ADVERBS = {
    "daily": "day",
    "weekly": "week",
    "fortnightly": "2 weeks",
    "monthly": "month",
    "quarterly": "3 months",
    "yearly": "year",
    "annually": "year",
}
_INTERVAL = re.compile(r"(?:([1-9][0-9]{0,2}|other) )?(day|week|month|year)s?")


class Repeat(NamedTuple):
    every: int
    unit: str
    weekdays: tuple[int, ...] = ()
    """If there are any, it comes on just these."""

    def __str__(self) -> str:
        """What is shown and stored. `read_repeat` reads it back."""
        if self.weekdays:
            return "every " + ", ".join(_DAYS[day].title() for day in self.weekdays)
        return f"every {self.unit}" if self.every == 1 else f"every {self.every} {self.unit}s"

    def days(self, first: dt.date) -> Iterator[dt.date]:
        """Each is counted from the first, so that the 31st comes back after a short month."""
        for steps in itertools.count(0, self.every):
            if self.unit in ("day", "week"):
                day = first + dt.timedelta(steps * (7 if self.unit == "week" else 1))
            else:
                year, month = divmod(12 * first.year + first.month - 1 + steps * (12 if self.unit == "year" else 1), 12)
                day = dt.date(year, month + 1, min(first.day, calendar.monthrange(year, month + 1)[1]))
            if not self.weekdays or day.weekday() in self.weekdays:
                yield day


def read_repeat(text: str) -> Repeat:
    words = [word for word in re.split(r"[\s,]+", text.lower()) if word not in ("", "every", "each", "on", "and")]
    phrase = " ".join(words)
    if found := _INTERVAL.fullmatch(_ADVERBS.get(phrase, phrase)):
        return Repeat(2 if found[1] == "other" else int(found[1] or 1), found[2])
    named = [_DAY_WORDS.get(word.removesuffix("s"), set()) for word in words if word not in ("weekly", "week")]
    if named and all(named):
        return Repeat(1, "day", tuple(sorted(set().union(*named))))
    raise ToolError(
        f"repeat: {text[:100]!r} is not a rule that KOTA reads. Write daily, weekly, monthly, yearly, weekdays, "
        "every 2 weeks, or every Monday and Thursday. The day of the month and the time come from due_date."
    )
