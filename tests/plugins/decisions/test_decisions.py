import datetime as dt

import pytest
from support.databases import clock as clock
from support.databases import engine as engine

from kota_core import ToolError


@pytest.fixture
def gateway(kota, engine, clock):
    return kota("decisions", "briefing")


def titles(result):
    return [row["title"] for row in result["decisions"]]


def test_a_decision_is_pending_until_it_is_executed(gateway, clock):
    first = gateway.call("decisions_create", title="Move office", context="Rent", decided_by="Board")
    clock.shift(dt.timedelta(hours=1))
    gateway.call("decisions_create", title="Hire")
    assert titles(gateway.call("decisions_list_pending")) == ["Move office", "Hire"]
    assert gateway.read("session://context")["pending_decisions"][0] == {
        "id": first["id"],
        "title": "Move office",
        "status": "pending_execution",
        "created_at": "2031-03-12T12:00:00+00:00",
    }
    done = gateway.call("decisions_update", decision_id=first["id"], status="executed", context=None)
    assert (done["decided_by"], "context" in done) == ("Board", False)
    assert titles(gateway.call("decisions_list_pending")) == ["Hire"]
    assert titles(gateway.call("decisions_search", status="executed")) == ["Move office"]
    gateway.call("decisions_delete", decision_id=first["id"])
    with pytest.raises(ToolError, match="Not found"):
        gateway.call("decisions_delete", decision_id=first["id"])


def test_a_search_takes_its_words_as_text(gateway):
    gateway.call("decisions_create", title="Cut 10% of costs", description="Zürich first")
    gateway.call("decisions_create", title="Cut 100 lines")
    assert titles(gateway.call("decisions_search", query="10%")) == ["Cut 10% of costs"]
    assert titles(gateway.call("decisions_search", query="ZÜRICH cut")) == ["Cut 10% of costs"]
    assert titles(gateway.call("decisions_search", query="o'clock _")) == []


def test_text_that_postgresql_cannot_hold_is_refused_on_both_engines(gateway):
    with pytest.raises(ToolError, match="NUL"):
        gateway.call("decisions_create", title="a\0b")
