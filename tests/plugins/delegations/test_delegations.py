import datetime as dt

import pytest
from support.databases import clock as clock
from support.databases import engine as engine

from kota_core import ToolError


@pytest.fixture
def gateway(kota, engine, clock):
    return kota("delegations", "briefing")


def create(gateway, task, **fields):
    return gateway.call("delegations_create", task=task, **{"delegated_to": "Noor", **fields})


def tasks(rows):
    return [row["task"] for row in rows]


def test_a_delegation_is_created_updated_and_deleted(gateway):
    made = create(gateway, "Audit", due_date="Friday", description="All of it")
    assert (made["due_date"], made["status"], made["priority"]) == ("2031-03-14", "active", "medium")
    changed = gateway.call("delegations_update", delegation_id=made["id"], status="completed", due_date=None)
    assert (changed["status"], changed["description"], "due_date" in changed) == ("completed", "All of it", False)
    assert gateway.call("delegations_list", status="active") == {"delegations": []}
    gateway.call("delegations_delete", delegation_id=made["id"])
    assert gateway.call("delegations_list") == {"delegations": []}
    assert create(gateway, "Next")["id"] > made["id"]


@pytest.mark.parametrize("id", [7, 10**15])
def test_an_unknown_id_is_explained(gateway, id):
    with pytest.raises(ToolError, match=f"Not found.*{id}"):
        gateway.call("delegations_update", delegation_id=id, status="cancelled")


def test_an_ambiguous_date_stores_nothing(gateway):
    with pytest.raises(ToolError, match=r"due_date.*2031-03-04 or 2031-04-03"):
        create(gateway, "Audit", due_date="03/04/2031")
    assert gateway.call("delegations_list") == {"delegations": []}


def test_the_most_urgent_come_first_in_pages(gateway):
    create(gateway, "undated", priority="critical")
    create(gateway, "low", due_date="tomorrow", priority="low")
    create(gateway, "high", due_date="tomorrow", priority="high", delegated_to="Émile")
    create(gateway, "late", due_date="2031-03-09")
    first = gateway.call("delegations_list", limit=3)
    rest = gateway.call("delegations_list", offset=first["next_offset"])
    assert tasks(first["delegations"] + rest["delegations"]) == ["late", "high", "low", "undated"]
    assert "next_offset" not in rest
    assert tasks(gateway.call("delegations_list", delegated_to="émile")["delegations"]) == ["high"]
    assert [row["days_overdue"] for row in gateway.call("delegations_check_overdue")["delegations"]] == [3]


def test_overdue_follows_the_users_zone(kota, gateway):
    create(gateway, "Audit", due_date="2031-03-12")
    assert "overdue_delegations" not in gateway.read("session://context")
    context = kota("delegations", "briefing", env={"KOTA_TIMEZONE": "Pacific/Kiritimati"}).read("session://context")
    assert (context["today"], context["overdue_delegations"][0]["days_overdue"]) == ("2031-03-13", 1)


def test_sections_keep_the_ten_most_urgent_and_say_so(gateway):
    for days in range(1, 13):
        create(gateway, f"{days} late", due_date=str(dt.date(2031, 3, 12) - dt.timedelta(days)))
        create(gateway, f"in {days}", due_date=f"in {days} days")
    context = gateway.read("session://context")
    assert [row["days_overdue"] for row in context["overdue_delegations"]] == list(range(12, 2, -1))
    assert len(context["pending_delegations"]) == 10
    assert context["truncated"] == ["pending_delegations", "overdue_delegations"]
