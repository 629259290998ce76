import datetime as dt

import pytest
from support.databases import clock as clock
from support.databases import engine as engine
from support.databases import offering

from kota_core import ToolError


def rules(*pairs):
    return offering("kota_suggestion_rules", *pairs)


def ids(gateway, **arguments):
    return [each["id"] for each in gateway.call("suggestions_list", **arguments)["suggestions"]]


def delegate(gateway, due_date):
    return gateway.call("delegations_create", task="Audit", delegated_to="Noor", due_date=due_date)


def test_the_built_in_rules_and_their_thresholds(kota, engine, clock):
    gateway = kota("suggestions", "delegations", "decisions")
    gateway.call("decisions_create", title="Hire")
    clock.shift(dt.timedelta(days=7))
    assert ids(gateway) == []
    clock.shift(dt.timedelta(minutes=1))
    for due_date in ("in 4 days", "in 3 days", "yesterday"):
        delegate(gateway, due_date)
    assert [(each["id"], each["priority"]) for each in gateway.call("suggestions_list")["suggestions"]] == [
        ("delegation-overdue:3", "high"),
        ("delegation-due:2", "high"),
        ("decision-stale:1", "medium"),
    ]


def test_dismissals_outlast_a_restart_and_make_room(kota, engine, clock):
    gateway = kota("suggestions", "delegations")
    for _ in range(14):
        delegate(gateway, "yesterday")
    for number in range(1, 9):
        gateway.call("suggestions_dismiss", id=f"delegation-overdue:{number}")
    gateway.close()
    gateway = kota("suggestions", "delegations", "briefing")
    shown = [each["id"] for each in gateway.read("session://context")["proactive_suggestions"]]
    assert shown == [f"delegation-overdue:{number}" for number in range(9, 14)]
    assert ids(gateway, offset=5) == ["delegation-overdue:14"]
    gateway.call("suggestions_dismiss", id="delegation-overdue:2", undo=True)
    assert ids(gateway, limit=1) == ["delegation-overdue:2"]
    with pytest.raises(ToolError, match="Not found"):
        gateway.call("suggestions_dismiss", id="delegation-overdue:99")


def test_another_plugins_rule_may_ignore_paging(kota, engine):
    plants = [{"id": f"plant:{n}", "priority": "low", "title": "Dry", "action": "Water it"} for n in range(3)]
    gateway = kota("suggestions", plugins={"garden": rules(("garden", lambda limit, offset: plants))})
    gateway.call("suggestions_dismiss", id="plant:0")
    assert ids(gateway, limit=2) == ["plant:1", "plant:2"]
    assert "next_offset" not in gateway.call("suggestions_list", limit=2)


def test_a_failed_rule_is_named(kota, engine, clock):
    gateway = kota("suggestions", "delegations", "briefing", plugins={"x": rules(("broken", lambda *_: [{"id": 1}]))})
    delegate(gateway, "today")
    assert ids(gateway) == ["delegation-due:1"]
    assert gateway.call("suggestions_list")["unavailable"] == ["broken"]
    assert gateway.read("session://context")["unavailable"] == ["proactive_suggestions"]
