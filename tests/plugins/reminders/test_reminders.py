import datetime as dt

import pytest
from support.databases import clock as clock
from support.databases import engine as engine

from kota_core import ToolError


@pytest.fixture
def gateway(kota, engine, clock):
    return kota("reminders", "briefing", env={"KOTA_TIMEZONE": "America/New_York"})


def titles(result):
    return [row["title"] for row in result["reminders"]]


def test_days_stay_days_and_times_are_the_users(gateway):
    gateway.call("reminders_create", title="someday", priority=1)
    gateway.call("reminders_create", title="on the day", due_date="tomorrow")
    gateway.call("reminders_create", title="evening", due_date="2031-03-14T02:00:00Z")
    gateway.call("reminders_create", title="first", due_date="tomorrow", priority="high")
    assert [(row["title"], row["due_date"]) for row in gateway.read("session://context")["due_reminders"]] == [
        ("evening", "2031-03-13T22:00:00-04:00"),
        ("first", "2031-03-13"),
        ("on the day", "2031-03-13"),
        ("someday", None),
    ]
    assert gateway.call("reminders_search", query="someday")["reminders"][0]["priority"] == "high"


def test_a_completed_reminder_leaves_the_briefing_but_is_kept(gateway, clock):
    id = gateway.call("reminders_create", title="Buy milk", notes="oat")["id"]
    done = gateway.call("reminders_complete", reminder_id=id)
    clock.shift(dt.timedelta(hours=1))
    assert gateway.call("reminders_complete", reminder_id=id) == done
    assert "due_reminders" not in gateway.read("session://context")
    assert titles(gateway.call("reminders_search", query="OAT")) == []
    assert titles(gateway.call("reminders_search", query="OAT", include_completed=True)) == ["Buy milk"]
    gateway.call("reminders_delete", reminder_id=id)
    assert titles(gateway.call("reminders_list", completed=None)) == []
    with pytest.raises(ToolError, match="Not found"):
        gateway.call("reminders_complete", reminder_id=id)


def test_lists_ignore_case(gateway):
    for title, name in (("a", "Home"), ("b", "home"), ("c", "Work")):
        id = gateway.call("reminders_create", title=title, list_name=name)["id"]
    gateway.call("reminders_complete", reminder_id=id)
    assert titles(gateway.call("reminders_list", list_name="HOME")) == ["a", "b"]
    assert gateway.call("reminders_list_lists")["lists"] == [
        {"name": "Home", "open": 2, "total": 2},
        {"name": "Work", "open": 0, "total": 1},
    ]


def briefed(gateway):
    return [row["title"] for row in gateway.read("session://context").get("due_reminders", ())]


def test_the_briefing_looks_a_week_ahead(gateway, kota):
    for due in ("in 200 days", "in 8 days", "in 7 days", "yesterday", None):
        gateway.call("reminders_create", title=str(due), due_date=due)
    assert briefed(gateway) == ["yesterday", "in 7 days", "None"]
    further = kota("reminders", "briefing", settings="reminders.days_ahead = 30")
    assert briefed(further) == ["yesterday", "in 7 days", "in 8 days", "None"]


def test_an_update_changes_what_it_names_and_null_clears(gateway):
    gateway.call("reminders_create", title="Rent", due_date="tomorrow at 9am", notes="IBAN", priority=1, repeat="daily")

    def update(**changes):
        return gateway.call("reminders_update", reminder_id=1, **changes)

    before = update()
    assert update(title="Pay rent", list_name="Home") == before | {"title": "Pay rent", "list_name": "Home"}
    assert (moved := update(due_date="2031-04-01"))["due_date"] == "2031-04-01" and moved["repeat"] == "every day"
    with pytest.raises(ToolError, match="repeat: 'now and then'"):
        update(title="Lost", repeat="now and then")
    assert update(completed=True)["completed"] and "completed_at" not in update(completed=False)
    assert not {"due_date", "repeat", "notes", "priority"} & update(due_date=None, notes=None, priority=None).keys()
    assert briefed(gateway) == ["Pay rent"]


def test_a_snoozed_reminder_leaves_the_briefing_until_then(gateway, clock):
    gateway.call("reminders_create", title="Bins", due_date="today", repeat="weekly")
    gateway.call("reminders_create", title="Tax", due_date="2031-03-17")
    assert gateway.call("reminders_snooze", reminder_id=1)["due_date"] == "2031-03-13"
    assert gateway.call("reminders_snooze", reminder_id=2, until="in 2 hours")["due_date"] == "2031-03-17"
    assert briefed(gateway) == [] and len(titles(gateway.call("reminders_list"))) == 2
    clock.shift(dt.timedelta(hours=2))
    assert briefed(gateway) == ["Tax"]
    clock.shift(dt.timedelta(days=1))
    assert briefed(gateway) == ["Bins", "Tax"]
    assert gateway.call("reminders_complete", reminder_id=1)["due_date"] == "2031-03-19"
    with pytest.raises(ToolError, match="not in the future"):
        gateway.call("reminders_snooze", reminder_id=1, until="yesterday")


def test_a_repeat_keeps_its_day_and_hour_and_skips_what_was_missed(gateway):
    for repeat, first, expected in [
        ("Monthly", "2031-03-31", ["2031-03-31", "2031-04-30", "2031-05-31"]),
        ("yearly", "2032-02-29", ["2032-02-29", "2033-02-28"]),
        ("every other week", "2031-01-01", ["2031-01-01", "2031-03-26", "2031-04-09"]),
        ("weekdays", "2031-03-14", ["2031-03-14", "2031-03-17"]),
        ("every Mon and Thursday", None, ["2031-03-13", "2031-03-17", "2031-03-20"]),
        ("daily", "2031-11-01 09:00", ["2031-11-01T09:00:00-04:00", "2031-11-02T09:00:00-05:00"]),
    ]:
        rows = [gateway.call("reminders_create", title="t", due_date=first, repeat=repeat)]
        rows += [gateway.call("reminders_complete", reminder_id=rows[0]["id"]) for _ in expected[1:]]
        assert [row["due_date"] for row in rows] == expected and not rows[-1]["completed"]
