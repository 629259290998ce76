import datetime as dt
import http.server
import json
import logging
import random
import threading

import icalendar
import pytest
import recurring_ical_events
from support.databases import clock as clock
from support.databases import engine as engine
from support.databases import offering

from kota_core import ToolError

ZONE = """BEGIN:VTIMEZONE
TZID:Office time
BEGIN:STANDARD
DTSTART:19700101T000000
TZOFFSETFROM:+0300
TZOFFSETTO:+0300
END:STANDARD
END:VTIMEZONE
"""
STANDUP = "DTSTART;TZID=America/New_York:20310303T090000 DURATION:PT15M RRULE:FREQ=DAILY"


def event(title, properties):
    return "\n".join(["BEGIN:VEVENT", f"UID:{title}", f"SUMMARY:{title}", *properties.split(), "END:VEVENT\n"]).replace(
        "~", " "
    )


def calendar(*events):
    return f"BEGIN:VCALENDAR\nVERSION:2.0\n{ZONE}{''.join(events)}END:VCALENDAR\n"


LUNCH = calendar(event("Café", "DTSTART:20310312T110000Z DTEND:20310312T120000Z"))


@pytest.fixture
def start(kota, kota_home, clock):
    def start(content, *more, settings="", **plugins):
        (kota_home / "my.ics").write_bytes(content.encode() if isinstance(content, str) else content)
        settings = f'timezone = "Europe/Berlin"\nagenda.sources = {json.dumps(["my.ics", *more])}\n{settings}'
        return kota("agenda", "briefing", settings=settings, plugins=plugins)

    return start


@pytest.fixture
def feed():
    released = threading.Event()

    class Feed(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/hang":
                released.wait()
                return
            self.send_response({"/moved": 302, "/feed.ics": 200}.get(self.path, 404))
            self.send_header("Location", "/feed.ics")
            self.end_headers()
            self.wfile.write(LUNCH.encode())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Feed) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        released.set()
        server.shutdown()


def starts(gateway, *period):
    result = gateway.call("agenda_list_events", **dict(zip(("start", "end"), period, strict=False)))
    assert "unavailable" not in result, result
    return [(each["title"], each["start"]) for each in result["events"]]


def test_a_series_with_moved_cancelled_and_excluded_days(start):
    instance = "RECURRENCE-ID;TZID=America/New_York:203103{}T090000 DURATION:PT15M DTSTART:{}"
    gateway = start(
        calendar(
            event("Standup", STANDUP + " EXDATE;TZID=America/New_York:20310310T090000"),
            event("Standup", instance.format(11, "20310311T130000Z STATUS:CANCELLED")),
            event("Standup", instance.format(12, "20310601T130000Z")),
            event("Standup", instance.format(28, "20310312T170000Z")),
        )
    )
    # New York changes its clocks on the 9th, weeks before Berlin.
    assert [when for _, when in starts(gateway, "2031-03-08", "2031-03-12")] == [
        "2031-03-08T15:00:00+01:00",
        "2031-03-09T14:00:00+01:00",
        "2031-03-12T18:00:00+01:00",
    ]


def test_today_is_the_users_day(start):
    gateway = start(
        calendar(
            event("ended", "DTSTART;VALUE=DATE:20310311 DTEND;VALUE=DATE:20310312"),
            event("holiday", "DTSTART;VALUE=DATE:20310301 DTEND;VALUE=DATE:20310320"),
            event("leave", "DTSTART;VALUE=DATE:20310202 DURATION:P8W"),
            event("birthday", "DTSTART;VALUE=DATE:19900312 RRULE:FREQ=YEARLY"),
            event("over", "DTSTART:20300101T100000Z RRULE:FREQ=DAILY;UNTIL=20310101T000000Z"),
            event("night", "DTSTART:20310311T233000Z DTEND:20310312T003000Z"),
            event("tomorrow", "DTSTART:20310312T230000Z"),
            event("floating", "DTSTART:20310312T080000"),
            event("outlook", "DTSTART;TZID=Pacific~Standard~Time:20310312T090000"),
            event("own~zone", "DTSTART;TZID=Office~time:20310312T120000"),
            event("off", "DTSTART:20310312T100000Z STATUS:CANCELLED"),
        )
    )
    today = gateway.read("session://context")["calendar_today"]
    assert [(each["title"], each["start"]) for each in today] == [
        ("leave", "2031-02-02"),
        ("holiday", "2031-03-01"),
        ("birthday", "2031-03-12"),
        ("night", "2031-03-12T00:30:00+01:00"),
        ("floating", "2031-03-12T08:00:00+01:00"),
        ("own zone", "2031-03-12T10:00:00+01:00"),
        ("outlook", "2031-03-12T17:00:00+01:00"),
    ]
    assert today[2] == {"title": "birthday", "start": "2031-03-12", "end": "2031-03-13", "all_day": True}


def test_over_the_cap_ended_events_go_first(start):
    context = start(calendar(event("Hourly", "DTSTART:20310312T000000 DURATION:PT30M RRULE:FREQ=HOURLY"))).read(
        "session://context"
    )
    assert (len(context["calendar_today"]), context["truncated"]) == (15, ["calendar_today"])
    assert context["calendar_today"][0]["start"] == "2031-03-12T13:00:00+01:00"


@pytest.mark.parametrize(
    "content",
    [
        LUNCH.replace("\n", "\r\n").encode("utf-8-sig"),
        LUNCH.replace("\n", "\n\n").encode("utf-16"),
        LUNCH.encode("cp1252"),
        LUNCH.encode().replace(b"\xc3", b"\xc3\r\n "),
        (calendar() + LUNCH).encode(),
    ],
    ids=["bom", "utf-16", "cp1252", "fold in a character", "two calendars"],
)
def test_a_file_reads_the_same_however_it_was_saved(start, content):
    assert starts(start(content)) == [("Café", "2031-03-12T12:00:00+01:00")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<html>Sign in</html>", "not iCalendar"),
        (LUNCH[:-30], "cut short"),
        (calendar(event("x", "DTSTART:soon")), "'x' cannot be read"),
        (calendar(event("x", "DTSTART;TZID=Nowhere:20310312T100000")), "'Nowhere' is unknown"),
        (calendar(event("x", "DTSTART:20000101T100000Z RRULE:FREQ=SECONDLY")), "more often than hourly"),
    ],
)
def test_a_broken_calendar_is_not_a_free_day(start, content, cause):
    gateway = start(content)
    assert gateway.read("session://context") == {"today": "2031-03-12", "unavailable": ["calendar_today"]}
    assert cause in gateway.call("agenda_list_events")["unavailable"][0]


def test_an_edit_shows_at_the_next_read(start, kota_home):
    gateway = start(calendar())
    assert starts(gateway) == []
    (kota_home / "my.ics").write_text(LUNCH, encoding="utf-8")
    assert len(starts(gateway)) == 1


def test_feeds_and_other_plugins_calendars_are_merged_without_repeats(start, feed):
    async def offered(start, end):
        lunch = dt.datetime(2031, 3, 12, 11, tzinfo=dt.UTC)
        return [
            {"title": "Café", "start": lunch, "end": lunch.replace(hour=12)},
            {"title": "Call", "start": start, "end": end},
        ]

    plugin = offering("kota_calendars", ("work", offered))
    events = start(calendar(), feed + "/moved", work=plugin).call("agenda_list_events")["events"]
    assert [(each["title"], each["calendar"]) for each in events] == [("Call", "work"), ("Café", "127.0.0.1")]


def test_failed_feeds_are_named_without_their_addresses(start, feed, caplog):
    caplog.set_level(logging.INFO)
    gateway = start(LUNCH, feed + "/private-key", feed + "/hang", "missing.ics", settings="agenda.timeout = 3")
    result = gateway.call("agenda_list_events")
    assert (len(result["events"]), len(result["unavailable"])) == (1, 3)
    assert "HTTP 404" in result["unavailable"][0]
    assert "private-key" not in json.dumps(result) + caplog.text


def test_a_missing_setup_and_a_wrong_period_are_explained(kota, start):
    with pytest.raises(ToolError, match=r"agenda\.sources"):
        kota("agenda").call("agenda_list_events")
    with pytest.raises(ToolError, match="after start"):
        starts(start(LUNCH), "tomorrow", "yesterday")


def test_setting_far_events_aside_loses_none_that_the_library_finds(start):
    generator, events = random.Random(5), []
    noon = dt.datetime(2031, 3, 12, 12, tzinfo=dt.UTC)

    def stamp(days):
        return f"{noon + dt.timedelta(days):%Y%m%dT%H%M%SZ}"

    def times(day):
        days = generator.choice([0.1, 0.1, 1, 9])
        end = generator.choice([f"DTEND:{stamp(day + days)}", f"DURATION:PT{int(days * 24)}H"])
        return f"DTSTART:{stamp(day)} {end}"

    for number in range(150):
        day, kind = generator.randint(-40, 20), generator.randrange(4)
        rules = ["", "RRULE:FREQ=WEEKLY", f"RRULE:FREQ=WEEKLY;UNTIL={stamp(day + 28)}", f"RDATE:{stamp(day + 21)}"]
        events.append(event(number, f"{times(day)} {rules[kind]}"))
        for week in generator.sample(range(1, 5), 2) if kind in (1, 2) else ():
            events.append(event(number, f"{times(generator.randint(-20, 20))} RECURRENCE-ID:{stamp(day + 7 * week)}"))
    gateway, whole = start(calendar(*events)), recurring_ical_events.of(icalendar.Calendar.from_ical(calendar(*events)))
    for days in (-9, 0, 5, 16):
        first = noon + dt.timedelta(days, hours=1)
        last = first + dt.timedelta(1)
        found = gateway.call("agenda_list_events", start=str(first), end=str(last), limit=200)["events"]
        expected = {(each["SUMMARY"], each["DTSTART"].dt) for each in whole.between(first, last)}
        assert {(each["title"], dt.datetime.fromisoformat(each["start"])) for each in found} == expected != set()


def in_own_zone(title, offset, defined="Customized Time Zone", used='"Customized~Time~Zone"'):
    zone = ZONE.replace("Office time", defined).replace("+0300", offset) if offset else ""
    times = f"DTSTART;TZID={used}:20310311T090000 RRULE:FREQ=DAILY EXDATE;VALUE=DATE-TIME;TZID={used}:20310313T090000"
    return calendar(zone, event(title, times))


def two_days(gateway):
    page = gateway.call("agenda_list_events", start="2031-03-12", end="2031-03-13")
    return [(each["title"], each["start"][8:16]) for each in page["events"]], page.get("unavailable")


@pytest.mark.parametrize(
    "names",
    [
        (),
        (r"(UTC+01:00) Amsterdam\, Berlin", '"(UTC+01:00)~Amsterdam,~Berlin"'),
        ("W. Europe Standard Time", "W.~Europe~Standard~Time"),
    ],
)
def test_each_calendar_has_its_own_definition_of_a_zone_also_after_an_edit(start, kota_home, names):
    (kota_home / "west.ics").write_text(in_own_zone("West", "-0500", *names))
    gateway = start(in_own_zone("East", "+0100", *names), "west.ics")
    assert two_days(gateway) == ([("East", "12T09:00"), ("West", "12T15:00")], None)
    (kota_home / "west.ics").write_text(in_own_zone("West", "-0800", *names))
    assert two_days(gateway) == ([("East", "12T09:00"), ("West", "12T18:00")], None)


@pytest.mark.parametrize("offset", [None, "soon"])
def test_a_zone_is_not_borrowed_from_another_calendar(start, kota_home, offset):
    lunch = event("Lunch", "DTSTART:20310312T110000Z")
    (kota_home / "lost.ics").write_text(in_own_zone("Lost", offset).replace("END:VCALENDAR", f"{lunch}END:VCALENDAR"))
    gateway = start(in_own_zone("East", "+0100"), "lost.ics")
    for _ in range(2):
        events, (problem,) = two_days(gateway)
        assert (
            events == [("East", "12T09:00"), ("Lunch", "12T12:00")] and "'Customized Time Zone' is unknown" in problem
        )


def test_spaces_in_lists_of_days_are_read_as_exchange_means_them(start):
    rule = "RRULE:FREQ=DAILY;~BYDAY=MO,~TU,~WE,~TH,~FR EXDATE:20310311T090000Z,~20310313T090000Z"
    gateway = start(calendar(event("Stand-up", f"DTSTART:20310303T090000Z {rule}")))
    page = gateway.call("agenda_list_events", start="2031-03-10", end="2031-03-16")
    assert [each["start"][8:10] for each in page["events"]] == ["10", "12", "14"] and "unavailable" not in page
