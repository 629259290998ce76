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
