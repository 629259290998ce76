"""`--since` and `--until`, as people type them."""

import contextlib
import re
from datetime import UTC, datetime, timedelta

from kota_core import Gateway, KotaError
from kota_dates import Clock

_DURATION = re.compile(r"(\d{1,6}(?:\.\d+)?) ?(s|m|h|d|w)(?:ec|econd|in|inute|r|our|ay|eek)?s? ?")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_CLOCK_TIME = re.compile(r"(?:at )?(?:\d\d?(?::\d\d){1,2}|\d\d?(?:[:.]\d\d)? ?[ap]\.?m\.?|noon)")
# The history shows a 24-hour clock, so 9:00 is in the morning.
_ONE_DIGIT_HOUR = r"(?i)(?<![\d:+-])(\d:\d\d)(?![:\d]* ?[ap]\.?m)"
_SPANS = {"last hour": "1h", "last day": "1d", "last week": "1w", "last month": "30d"}


def instant(gateway: Gateway, text: str | None, flag: str = "--since") -> datetime | None:
    """A time in the past. For `--until`, a day means its end. Raises a `KotaError` that names the flag."""
    if text is None:
        return None
    clock, words = gateway.service(Clock), " ".join(text.lower().split()).removesuffix(" ago")
    words = re.sub(_ONE_DIGIT_HOUR, r"0\1", _SPANS.get(words, words))
    if words and not _DURATION.sub("", words):
        with contextlib.suppress(OverflowError):
            parts = (timedelta(**{_UNITS[unit]: float(count)}) for count, unit in _DURATION.findall(words))
            return datetime.now(UTC) - sum(parts, timedelta())
    if _CLOCK_TIME.fullmatch(words):
        today = clock.start_of(clock.read_moment(f"today {words}", flag, "past"))
        return today if today <= clock.now() else clock.start_of(clock.read_moment(f"yesterday {words}", flag, "past"))
    moment = clock.read_moment(re.sub(_ONE_DIGIT_HOUR, r"0\1", text), flag, "past")
    return clock.end_of(moment) if flag == "--until" else clock.start_of(moment)


def period(gateway: Gateway, since: str | None, until: str | None) -> tuple[datetime | None, datetime | None]:
    start, end = instant(gateway, since), instant(gateway, until, "--until")
    # In "yesterday 15:00" until "15:30", the second time is on that day too.
    if start and end and _CLOCK_TIME.fullmatch(str(until).strip().lower()) and _CLOCK_TIME.search(str(since).lower()):
        clock = gateway.service(Clock)
        end = datetime.combine(start.astimezone(clock.zone).date(), end.timetz())
        end += timedelta(days=end <= start)
    if start and end and end <= start:
        raise KotaError(f"--until: {end:%Y-%m-%d %H:%M} is not after --since. Swap them.")
    return start, end


def local(gateway: Gateway, at: str, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    return datetime.fromisoformat(at).astimezone(gateway.service(Clock).zone).strftime(form)
