import datetime as dt
import random

import pytest
from support.databases import clock as clock
from support.databases import engine as engine

from kota_core import ToolError
from kota_dates import Clock

BERLIN = Clock("Europe/Berlin")
pytestmark = pytest.mark.usefixtures("clock")


def read(text, lean="future", using=BERLIN):
    return using.write(using.read_moment(text, "when", lean))


@pytest.mark.parametrize(
    "text",
    [
        *(
            "2031-03-14",
            " 2031/3/14 ",
            "2031.03.14",
            "20310314",
            "2031年3月14日",
            "２０３１-03-14",
            "2031‑03‑14",
            "2031-W11-5",
        ),
        *(
            "3/14/2031",
            "14/03/2031",
            "14. 3. 2031",
            "3/14",
            "14-Mar-2031",
            "March 14th, 2031",
            "the 14th of March",
            "Mar. 14",
        ),
        *("Friday", "by fri", "this Friday", "Friday, March 14", "Friday this week"),
        *("in 2 days", "in two days", "+2 days", "2 days from now", "The day after tomorrow."),
    ],
)
def test_ways_to_write_one_day(text):
    assert read(text) == "2031-03-14"


@pytest.mark.parametrize(
    "text",
    [
        *("2031-03-13T15:00", "2031-03-13 15:00:00", "2031-03-13T14:00:00.000Z", "2031-03-13T09:00:00-05:00"),
        *("20310313T140000Z", "Thu, 13 Mar 2031 14:00:00 GMT", "Thu, 13 Mar 2031 15:00:00 +0100", "13.03.2031, 15:00"),
        *(
            "tomorrow at 3pm",
            "3 p.m. tomorrow",
            "Thursday 3.00pm",
            "Mar 13, 2031 at 3:00\u202fPM",
            "Thu Mar 13 15:00:00 CET 2031",
        ),
        *("tomorrow 10am ET", "tomorrow 7am PDT", "2031-03-13 23:00 Asia/Tokyo", "tomorrow 19:30 UTC+5:30"),
        *("2031-03-13T15:00:00+01:00[Europe/Berlin]", "in 26 hours", "1931176800", "1931176800000"),
    ],
)
def test_ways_to_write_one_instant(text):
    assert read(text) == "2031-03-13T15:00:00+01:00"


@pytest.mark.parametrize(
    ("text", "lean", "expected"),
    [
        ("Monday", "future", "2031-03-17"),
        ("Monday", "past", "2031-03-10"),
        ("next Monday", "future", "2031-03-17"),
        ("last Friday", "future", "2031-03-07"),
        ("Friday next week", "future", "2031-03-21"),
        ("Dec 1", "future", "2031-12-01"),
        ("Dec 1", "past", "2030-12-01"),
        ("Feb 29", "future", "2032-02-29"),
        ("5/5/2031", "future", "2031-05-05"),
        ("end of next month", "future", "2031-04-30"),
        ("in a month", "future", "2031-04-12"),
        ("tomorrow 12am", "future", "2031-03-13T00:00:00+01:00"),
        ("5pm", "future", "2031-03-12T17:00:00+01:00"),
        ("2031-10-26 02:30 CEST", "future", "2031-10-26T02:30:00+02:00"),
    ],
)
def test_relative_dates(text, lean, expected):
    assert read(text, lean) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("03/04/2031", "2031-03-04 or 2031-04-03.*date_order"),
        ("25/12/31", "which number is the year"),
        ("next Friday", "2031-03-14 or 2031-03-21"),
        ("Wednesday", "2031-03-12 or 2031-03-19"),
        ("March 10", "2031-03-10 or 2032-03-10"),
        ("next week", "several days"),
        ("March 2031", "one day of the month"),
        ("Monday, March 14, 2031", "is a Friday"),
        ("2031-02-30", "not a day"),
        ("tomorrow at 3", "am or pm"),
        ("tomorrow 3:30", "am or pm"),
        ("tomorrow midnight", "start or the end"),
        ("tomorrow 25:00", "not a real"),
        ("9am", "already past"),
        ("2031-03-30 02:30", "clocks skip"),
        ("2031-10-26 02:30", "comes twice"),
        ("tomorrow 3pm CST", "several time zones"),
        ("2031-07-01 3pm EST", "on EDT"),
        ("tomorrow 3pm Mars/Olympus", "unknown time zone"),
        ("0001-01-01", "outside the years"),
        ("soon", "not a date"),
        ("", "not a date"),
        ("x" * 101, "longer than"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused_with_the_cause(text, cause):
    with pytest.raises(ToolError, match=f"^when: .*{cause}.*today is 2031-03-12"):
        read(text)


def test_the_date_order_is_a_setting(kota):
    using = kota("dates", settings='dates.date_order = "day_first"').gateway.service(Clock)
    assert read("03/04/31", using=using) == "2031-04-03"


def test_an_instant_falls_on_the_users_day_but_midnight_names_its_own():
    using = Clock("America/Los_Angeles")
    assert using.read_date("2031-04-02T03:00:00Z", "when") == dt.date(2031, 4, 1)
    assert using.read_date("2031-04-02T00:00:00Z", "when") == dt.date(2031, 4, 2)


def test_an_unknown_zone_names_the_setting():
    with pytest.raises(ToolError, match=r"'Berlin' is not a time zone.*KOTA_TIMEZONE"):
        Clock("Berlin").today()


def test_any_text_is_read_or_refused_and_what_is_written_reads_back():
    generator = random.Random(1)
    parts = [
        "2031",
        "03",
        "14",
        "99999",
        "-",
        "/",
        ".",
        ":",
        "T",
        "Z",
        "+",
        "in",
        "ago",
        "years",
        "Friday",
        "next",
        "March",
        "pm",
        "3",
        "12:30",
        "UTC",
        "²",
        "٣",
        "Europe/",
        "at",
        "00",
        "W",
    ]
    readable = 0
    for _ in range(5000):
        text = generator.choice(["", " "]).join(generator.choices(parts, k=generator.randint(1, 5)))
        try:
            written = read(text)
        except ToolError:
            continue
        readable += 1
        assert read(written) == written
    assert readable > 20
