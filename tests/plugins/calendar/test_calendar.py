import datetime as dt
from zoneinfo import ZoneInfo

import pytest
from support.fake_services.gateways import start
from support.fake_services.google import FakeGoogle
from support.fake_services.server import page, route
from support.fake_services.troubles import OAuthTroubles

from kota_core import ToolError

ZONE = ZoneInfo("Europe/Berlin")


def instant(edge):
    moment = dt.datetime.fromisoformat(edge.get("dateTime") or edge["date"])
    return moment if moment.tzinfo else moment.replace(tzinfo=ZONE)


def patched(old, changes):
    merged = old | {k: patched(old.get(k, {}), v) if isinstance(v, dict) else v for k, v in changes.items()}
    return {name: value for name, value in merged.items() if value is not None}


class Calendar(FakeGoogle):
    key, base_path, document = "calendar", "/calendar/v3", "calendar.v3"

    def __init__(self):
        super().__init__()
        self.events = {}

    def add(self, name, start, end, **more):
        kind = "dateTime" if "T" in start else "date"
        self.events[name] = {"id": name, "summary": name, "start": {kind: start}, "end": {kind: end}, **more}

    def keep(self, event):
        kinds = [set(event[edge]) - {"timeZone"} for edge in ("start", "end")]
        assert kinds[0] == kinds[1] and len(kinds[0]) == 1 and instant(event["start"]) < instant(event["end"])
        if (
            "recurrence" in event
            and "dateTime" in event["start"]
            and not all("timeZone" in event[e] for e in ("start", "end"))
        ):
            return 400, {"error": {"message": "Missing time zone definition for start time."}}
        self.events[event["id"]] = event
        return event

    @route("GET", "/calendars/primary/events")
    def listing(self, request):
        assert (request.query["singleEvents"], request.query["orderBy"]) == ("true", "startTime")
        since, until = (dt.datetime.fromisoformat(request.query[bound]) for bound in ("timeMin", "timeMax"))
        found = [
            each for each in self.events.values() if instant(each["end"]) > since and instant(each["start"]) < until
        ]
        found.sort(key=lambda each: instant(each["start"]))
        items, token = page(found, request.query.get("pageToken"), min(int(request.query["maxResults"]), 2))
        return {"kind": "calendar#events", "items": items} | ({"nextPageToken": token} if token else {})

    @route("POST", "/calendars/primary/events")
    def insert(self, request):
        return self.keep({"id": "new", **request.json})

    @route("GET", "/calendars/primary/events/(.+)")
    def get(self, request, name):
        return self.events[name]

    @route("PATCH", "/calendars/primary/events/(.+)")
    def patch(self, request, name):
        return self.keep(patched(self.events[name], request.json))

    @route("DELETE", "/calendars/primary/events/(.+)")
    def delete(self, request, name):
        return (204, b"") if self.events.pop(name, None) else (410, {"error": {"message": "Resource has been deleted"}})


@pytest.fixture
def service():
    with Calendar() as service:
        yield service


@pytest.fixture
def client(kota, service):
    return start(kota, service)


class TestTroubles(OAuthTroubles):
    tool = "calendar_list_events"


def test_a_list_has_whole_days_in_the_users_zone_over_pages(client, service):
    service.add("trip", "2031-03-10", "2031-03-13")
    for day in range(11, 17):
        service.add(f"s_{day}", f"2031-03-{day}T22:30:00Z", f"2031-03-{day}T22:45:00Z", recurringEventId="s")
    period = {"start": "2031-03-12", "end": "2031-03-15"}
    first = client.value("calendar_list_events", **period, max_results=3)
    rest = client.value("calendar_list_events", **period, cursor=first["next_cursor"])
    assert [each["id"] for each in first["events"] + rest["events"]] == ["trip", "s_12", "s_13", "s_14", "s_15"]
    trip, standup = first["events"][:2]
    assert (trip["end"], trip["all_day"]) == ("2031-03-12", True) and "next_cursor" not in rest
    assert (standup["start"], standup["series_id"]) == ("2031-03-12T23:30:00+01:00", "s")
    assert client.value("calendar_list_events", start="2032-01-01") == {"events": []}


@pytest.mark.parametrize(
    ("end", "stored"), [(None, "2031-03-13"), ("2031-03-12", "2031-03-13"), ("2031-03-14", "2031-03-15")]
)
def test_an_all_day_event_is_stored_with_an_exclusive_end(client, service, end, stored):
    assert client.value("calendar_create_event", title="Off", start="2031-03-12", end=end)["end"] == (
        end or "2031-03-12"
    )
    assert service.events["new"]["end"] == {"date": stored}


def test_a_timed_event_lasts_an_hour_also_when_the_clocks_change_and_emails_nobody(client, service):
    event = client.value("calendar_create_event", title="Late", start="2031-03-30 01:30", attendees=["a@example.com"])
    assert (event["start"], event["end"]) == ("2031-03-30T01:30:00+01:00", "2031-03-30T03:30:00+02:00")
    assert service.requests[-1].query == {} and event["attendees"] == ["a@example.com"]
    assert "both a time" in client.error("calendar_create_event", title="x", start="2031-03-12", end="2031-03-12 10:00")
    assert "before the start" in client.error("calendar_create_event", title="x", start="2031-03-12", end="2031-03-11")


def test_an_update_keeps_what_it_does_not_name(client, service):
    guest = {"email": "a@example.com", "responseStatus": "accepted"}
    service.add("e", "2031-03-12T09:00:00Z", "2031-03-12T09:45:00Z", location="Room 1", attendees=[guest])
    moved = client.value(
        "calendar_update_event", id="e", start="2031-03-14 15:00", attendees=["A@example.com", "b@example.com"]
    )
    assert (moved["title"], moved["location"], moved["end"]) == ("e", "Room 1", "2031-03-14T15:45:00+01:00")
    assert service.events["e"]["attendees"] == [guest, {"email": "b@example.com"}]
    assert client.value("calendar_update_event", id="e", start="2031-03-20", location="")["all_day"]
    assert (service.events["e"]["end"], service.events["e"]["location"]) == ({"date": "2031-03-21"}, "")
    assert "Nothing to change" in client.error("calendar_update_event", id="e")


def test_delete(client, service):
    service.add("e", "2031-03-12", "2031-03-13")
    assert client.value("calendar_delete_event", id="e", notify=True) == {"deleted": "e"} and not service.events
    assert service.requests[-1].query == {"sendUpdates": "all"}
    assert "has been deleted" in client.error("calendar_delete_event", id="e")


def test_it_feeds_calendar_today_and_a_revoked_sign_in_is_no_free_day(kota, service):
    today = dt.datetime.now(ZONE).date()
    days = str(today - dt.timedelta(1)), str(today + dt.timedelta(2))
    for name in ("a", "b", "c"):
        service.add(name, *days)
    service.add("declined", *days, attendees=[{"self": True, "responseStatus": "declined"}])
    gateway = start(kota, service, "agenda", "briefing").gateway
    assert [event["title"] for event in gateway.read("session://context")["calendar_today"]] == ["a", "b", "c"]
    service.revoke()
    assert "calendar_today" in gateway.read("session://context")["unavailable"]
    restarted = start(kota, service, "agenda", "briefing", sign=False).gateway
    assert "calendar_today" in restarted.read("session://context")["unavailable"]


def test_before_a_sign_in_it_adds_nothing_to_the_day(kota, service):
    with pytest.raises(ToolError, match="No calendar is set up"):
        kota("calendar", "agenda").call("agenda_list_events")
    gateway = start(kota, service, "agenda", "briefing", sign=False).gateway
    assert not {"unavailable", "calendar_today"} & gateway.read("session://context").keys()


def test_a_series_keeps_its_time_zone_or_gets_the_users(client, service):
    service.add("s", "2031-03-12", "2031-03-13", recurrence=["RRULE:FREQ=WEEKLY"])
    client.value("calendar_update_event", id="s", start="2031-03-12 09:00")
    assert [service.events["s"][edge]["timeZone"] for edge in ("start", "end")] == ["Europe/Berlin"] * 2
    service.events["s"]["start"]["timeZone"] = "Asia/Tokyo"
    client.value("calendar_update_event", id="s", start="2031-03-12 10:00")
    assert service.events["s"]["start"]["timeZone"] == "Asia/Tokyo"


def test_a_page_or_a_calendar_that_fails_keeps_the_other_events(kota, service):
    for name in ("a", "b", "c"):
        service.add(name, "2031-03-12", "2031-03-13")
    client = start(kota, service, "agenda", calendar={"calendars": ["gone", "primary"]})
    service.fault_for = lambda request: "/gone/" in request.path and (404, {})
    merged = client.value("agenda_list_events", start="2031-03-12")
    assert len(merged["events"]) == 3 and "gone: Google Calendar has no such item" in merged["unavailable"][0]
    service.fault_for = lambda request: "pageToken" in request.query and (500, b"")
    found = client.value("calendar_list_events", start="2031-03-12")
    assert (len(found["events"]), found["next_cursor"]) == (2, "after-2") and "500" in found["partial"]
