"""Reads the day out of a written date. Text with two readings is refused, never guessed."""

import calendar
import datetime as dt
import re
from typing import Literal

Lean = Literal["future", "past"]
DateOrder = Literal["day_first", "month_first"]

# Spelled out, because the standard library's names follow the process's locale.
_MONTH_NAMES = "january february march april may june july august september october november december"
_WEEKDAY_NAMES = "monday tuesday wednesday thursday friday saturday sunday"
_COUNT_NAMES = "zero one two three four five six seven eight nine ten eleven twelve"
_MONTHS, _WEEKDAYS, _COUNTS = _MONTH_NAMES.split(), _WEEKDAY_NAMES.split(), _COUNT_NAMES.split()
_NAMED_DAYS = {
    "today": 0,
    "tonight": 0,
    "eod": 0,
    "end of day": 0,
    "tomorrow": 1,
    "yesterday": -1,
    "day after tomorrow": 2,
    "day before yesterday": -2,
}
# A date without a year that lies this near on the unexpected side may well mean that nearer day.
_NEAR_DAYS = 60


class Unreadable(ValueError):
    """The cause, worded to follow the quoted text."""


def read_day(text: str, today: dt.date, lean: Lean, order: DateOrder | None) -> dt.date:
    """`text` is in lower case, with single spaces and no commas."""
    if text in _NAMED_DAYS:
        return today + dt.timedelta(_NAMED_DAYS[text])
    if offset := read_offset(text, "day|week|month|year"):
        return _shift(today, *offset)
    if match := re.fullmatch(r"end of (this |next )?month", text):
        day = _shift(today, int(match[1] == "next "), "month")
        return day.replace(day=calendar.monthrange(day.year, day.month)[1])
    if re.fullmatch(r"(this|next|last|end of( this| next)?) (week|weekend|month|year)", text):
        raise Unreadable("could be any of several days. Name one")

    words = text.split()
    weekdays = [(word, number) for word in words if (number := _index(word, _WEEKDAYS)) is not None]
    if len(weekdays) != 1:
        return _calendar_day(text, today, lean, order)
    word, weekday = weekdays[0]
    rest = " ".join(other for other in words if other != word)
    if rest in ("", "this", "coming", "this coming", "next", "last", "this week", "next week", "last week"):
        return _weekday(weekday, rest, today, lean)
    day = read_day(rest, today, lean, order)
    if day.weekday() != weekday:
        raise Unreadable(f"contradicts itself: {day} is a {_WEEKDAYS[day.weekday()].title()}")
    return day


def read_offset(text: str, units: str) -> tuple[int, str] | None:
    """The signed count and the unit of "in 3 days", "2 weeks ago" and the like."""
    amount = rf"(\d{{1,5}}|an?|{'|'.join(_COUNTS)}) ?({units})s?"
    for pattern, sign in ((rf"(?:in |\+){amount}", 1), (rf"{amount} from (?:now|today)", 1), (rf"{amount} ago", -1)):
        if match := re.fullmatch(pattern, text):
            count = int(match[1]) if match[1].isdigit() else _COUNTS.index(match[1]) if match[1] in _COUNTS else 1
            return sign * count, match[2]
    return None


def _index(word: str, names: list[str]) -> int | None:
    word = word.rstrip(".")
    return next((number for number, name in enumerate(names) if len(word) >= 3 and name.startswith(word)), None)


def _shift(day: dt.date, count: int, unit: str) -> dt.date:
    if unit in ("day", "week"):
        return day + dt.timedelta(count * (7 if unit == "week" else 1))
    year, month = divmod(day.year * 12 + day.month - 1 + count * (12 if unit == "year" else 1), 12)
    return _date(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1]))


def _weekday(weekday: int, qualifier: str, today: dt.date, lean: Lean) -> dt.date:
    week = dt.timedelta(7)
    this_week = today + dt.timedelta(weekday - today.weekday())
    coming = this_week if this_week > today else this_week + week
    latest = this_week if this_week < today else this_week - week
    nearest = coming if lean == "future" else latest
    readings = {
        "": {nearest, today} if this_week == today else {nearest},
        "this": {today} if this_week == today else {coming} if lean == "future" else {this_week},
        "coming": {coming},
        "this coming": {coming},
        "next": {coming, this_week + week},
        "last": {latest, this_week - week},
        "this week": {this_week},
        "next week": {this_week + week},
        "last week": {this_week - week},
    }
    return _only(readings[qualifier])


def _calendar_day(text: str, today: dt.date, lean: Lean, order: DateOrder | None) -> dt.date:
    text = text.replace(". ", ".") if re.fullmatch(r"[\d. ]+", text) else text
    if match := re.fullmatch(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?", text) or re.fullmatch(
        r"(\d{4})(\d\d)(\d\d)", text
    ):
        return _date(*map(int, match.groups()))
    if re.fullmatch(r"\d{4}-w\d\d-\d", text):
        return dt.date.fromisoformat(text.upper())
    if match := re.fullmatch(r"(\d\d?)[-/.](\d\d?)(?:[-/.](\d{4}|\d\d))?", text):
        first, second, year = int(match[1]), int(match[2]), match[3]
        if year and len(year) == 2 and not order:
            raise Unreadable("does not show which number is the year")
        orders = {"month_first": (first, second), "day_first": (second, first)}
        pairs = [orders[order]] if order else [pair for pair in orders.values() if pair[0] <= 12] or [(first, second)]
        days = {_in_year(year, month, day, today, lean) for month, day in pairs}
        return _only(days, ", or set date_order under [dates] in kota.toml")

    words = re.findall(r"[^\W\d]+|\d+|[^-/.\s]", re.sub(r"(?<=\d)(st|nd|rd|th)\b|\bof\b", "", text))
    months = [number + 1 for word in words if (number := _index(word, _MONTHS)) is not None]
    numbers = [word for word in words if word.isdecimal()]
    if len(months) == 1 and len(numbers) == len(words) - 1:
        days_of_month = [number for number in numbers if len(number) <= 2]
        years = [number for number in numbers if len(number) == 4]
        if len(days_of_month) == 1 and len(years) == len(numbers) - 1 <= 1:
            return _in_year(years[0] if years else None, months[0], int(days_of_month[0]), today, lean)
        raise Unreadable("needs one day of the month, and a year of four digits or none")
    raise Unreadable("is not a date that KOTA reads")


def _in_year(year: str | None, month: int, day: int, today: dt.date, lean: Lean) -> dt.date:
    if year:
        return _date(int(year) + (2000 if len(year) == 2 else 0), month, day)
    _date(2000, month, day)  # A leap year, so this refuses only what no year has.
    years = range(today.year - 8, today.year + 9)
    days = [dt.date(each, month, day) for each in years if day <= calendar.monthrange(each, month)[1]]
    expected = min(d for d in days if d >= today) if lean == "future" else max(d for d in days if d <= today)
    return _only({expected, *(other for other in days if abs((other - today).days) <= _NEAR_DAYS)})


def _date(year: int, month: int, day: int) -> dt.date:
    try:
        return dt.date(year, month, day)
    except ValueError:
        raise Unreadable("is not a day of the calendar") from None


def _only(readings: set[dt.date], advice: str = "") -> dt.date:
    if len(readings) > 1:
        raise Unreadable(f"could be {' or '.join(map(str, sorted(readings)))}. Name one{advice}")
    return readings.pop()
