"""Reads a written date with or without a time of day and a zone."""

import datetime as dt
import re
import unicodedata
import zoneinfo

from ._days import DateOrder, Lean, Unreadable, read_day, read_offset

_LONGEST_TEXT = 100
_YEARS = range(1900, 3000)
_ABBREVIATIONS = {
    abbreviation: zone
    for zone, abbreviations in {
        "America/New_York": "et est edt",
        "America/Chicago": "ct cdt",
        "America/Denver": "mt mdt",
        "America/Phoenix": "mst",
        "America/Los_Angeles": "pt pst pdt",
        "Europe/Berlin": "cet cest",
        "Europe/Athens": "eet eest",
        "Asia/Tokyo": "jst",
        "Australia/Brisbane": "aest",
        "Australia/Sydney": "aedt",
    }.items()
    for abbreviation in abbreviations.split()
}
_SHARED_ABBREVIATIONS = ("ast", "bst", "cst", "ist")
_TIME = (
    r"(?:^|(?<=\d)t| )(?:(?P<named>noon|midday|midnight)|"
    r"(?P<hour>\d\d?)(?=:\d\d|(?:\.\d\d)? ?[ap]\.?m\b)(?:[:.](?P<minute>\d\d))?"
    r"(?::(?P<second>\d\d)(?:\.(?P<fraction>\d+))?)?(?: ?(?P<half>[ap])\.?m\b\.?)?)"
    r"(?: ?(?P<zone>(?:utc|gmt)? ?[+-]\d\d?(?::?\d\d)?|z|utc|gmt|"
    + "|".join([*_ABBREVIATIONS, *_SHARED_ABBREVIATIONS])
    + r"))?(?= |$)"
)


def read_moment(text: str, now: dt.datetime, lean: Lean, order: DateOrder | None) -> dt.date | dt.datetime:
    """A date, or an aware datetime if the text has a time. `now` is in the user's zone."""
    if len(text) > _LONGEST_TEXT:
        raise Unreadable(f"is longer than {_LONGEST_TEXT} characters")
    try:
        moment = _read(unicodedata.normalize("NFKC", text).strip(), now, lean, order)
    except Unreadable:
        raise
    except (ValueError, OverflowError):
        raise Unreadable("is not a real date and time") from None
    if moment.year not in _YEARS:
        raise Unreadable(f"is outside the years {_YEARS[0]} to {_YEARS[-1]}")
    return moment


def _read(text: str, now: dt.datetime, lean: Lean, order: DateOrder | None) -> dt.date | dt.datetime:
    assert now.tzinfo is not None
    zone = now.tzinfo
    if named := re.search(r"[ \[(]([A-Za-z]+(?:/[A-Za-z_-]+)+)[\])]?$", text):
        try:
            zone = zoneinfo.ZoneInfo(named[1])
        except (zoneinfo.ZoneInfoNotFoundError, OSError):
            raise Unreadable(f"names an unknown time zone, {named[1]}") from None
        text = text[: named.start()]
    text = re.sub("[\u2010-\u2015\u2212]", "-", text.lower())
    text = re.sub(r"^(\d{8})t(\d\d)(\d\d)(\d\d)", r"\1t\2:\3:\4", text)
    if re.search(r"\bat \d\d?( o'clock)?$", text):
        raise Unreadable("does not say am or pm")
    text = " ".join(re.sub(r",|\b(at|on|by|the)\b", " ", text).split()).rstrip(".")

    if text == "now":
        return now
    if re.fullmatch(r"\d{10}(\.\d+)?|\d{13}", text):
        return dt.datetime.fromtimestamp(float(text) / (1000 if text.isdigit() and len(text) == 13 else 1), dt.UTC)
    if offset := read_offset(text, "hour|hr|minute|min"):
        return now.astimezone(dt.UTC) + dt.timedelta(minutes=offset[0] * (60 if offset[1][0] == "h" else 1))
    time = re.search(_TIME, text)
    if not time:
        return read_day(text, now.date(), lean, order)

    rest = f"{text[: time.start()]} {text[time.end() :]}".strip()
    day = read_day(" ".join(rest.split()), now.date(), lean, order) if rest else now.date()
    is_numeric_date = bool(re.fullmatch(r"[-/.\d]+", rest))
    moment = _place(dt.datetime.combine(day, _time_of_day(time, is_numeric_date)), time["zone"], zone)
    if not rest and (moment < now if lean == "future" else moment > now):
        raise Unreadable("needs a day: that time is " + ("already past today" if moment < now else "still to come"))
    return moment


def _time_of_day(time: re.Match[str], is_numeric_date: bool) -> dt.time:
    if time["named"] == "midnight":
        raise Unreadable("could be the start or the end of that day. Write 00:00 or 23:59")
    if time["named"]:
        return dt.time(12)
    hour = int(time["hour"])
    if time["half"]:
        if not 1 <= hour <= 12:
            raise Unreadable("mixes am or pm with the 24-hour clock")
        hour = hour % 12 + (12 if time["half"] == "p" else 0)
    elif len(time["hour"]) == 1 and hour and not is_numeric_date:
        raise Unreadable("does not say am or pm")
    microsecond = int((time["fraction"] or "").ljust(6, "0")[:6])
    return dt.time(hour, int(time["minute"] or 0), int(time["second"] or 0), microsecond)


def _place(wall: dt.datetime, written: str | None, zone: dt.tzinfo) -> dt.datetime:
    if written in ("z", "utc", "gmt"):
        return wall.replace(tzinfo=dt.UTC)
    if written and (match := re.search(r"([+-])(\d\d?):?(\d\d)?$", written)):
        offset = dt.timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return wall.replace(tzinfo=dt.timezone(-offset if match[1] == "-" else offset))
    if written in _ABBREVIATIONS:
        zone = zoneinfo.ZoneInfo(_ABBREVIATIONS[written])
    early, late = wall.replace(tzinfo=zone), wall.replace(tzinfo=zone, fold=1)
    if written and len(written) > 2:
        for reading in (early, late):
            if reading.tzname() == written.upper():
                return reading
        if written in _SHARED_ABBREVIATIONS:
            raise Unreadable(f"has {written.upper()}, which several time zones share. Give the offset")
        raise Unreadable(f"has {written.upper()}, but that zone is on {early.tzname()} then. Give the offset")
    if early.utcoffset() == late.utcoffset():
        return early
    if early.timestamp() > late.timestamp():
        raise Unreadable(f"does not exist in {zone}: the clocks skip it")
    raise Unreadable(f"comes twice in {zone}: {early.isoformat()} or {late.isoformat()}. Name one")
