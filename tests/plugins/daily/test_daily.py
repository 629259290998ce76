import pytest
from support.databases import clock as clock
from support.databases import engine as engine

from kota_core import ToolError

EGGS = {"name": "Eggs", "macros": {"calories": 150.1, "protein_g": 13}, "micros": {"iron_mg": 1}}
RUN = {"name": "Run", "category": "activity", "duration_minutes": 30, "metrics": {"calories": 280}}


def test_appending_adds_to_the_day_and_its_totals(kota, engine, clock):
    gateway = kota("daily")
    gateway.call("daily_append_entries", date="today", entries=[EGGS], notes="ok", template={"checklist": {"a": 1}})
    gateway.call(
        "daily_append_entries",
        date="2031-03-12",
        entries=[EGGS, RUN],
        notes=["tired"],
        template={"checklist": {"b": 2}},
        totals={"water_l": 2},
    )
    day = gateway.call("daily_get_day", date="12 March")
    assert [entry["category"] for entry in day["entries"]] == ["food", "food", "activity"]
    assert (day["notes"], day["template"]) == (["ok", "tired"], {"checklist": {"a": 1, "b": 2}})
    assert day["totals"] == {
        "calories": 300.2,
        "protein_g": 26,
        "activity_minutes": 30,
        "calories_burned": 280,
        "micros": {"iron_mg": 2},
        "water_l": 2,
    }


def test_log_day_replaces_and_days_are_listed_and_deleted(kota, engine, clock):
    gateway = kota("daily")
    gateway.call("daily_log_day", date="Monday", entries=[EGGS, RUN])
    gateway.call("daily_log_day", date="Monday", entries=[EGGS])
    gateway.call("daily_log_day", date="yesterday", summary="Rest")
    with pytest.raises(ToolError, match="nothing to log"):
        gateway.call("daily_log_day", date="Monday")
    days = gateway.call("daily_list_days")["days"]
    assert [(day["date"], day["entry_count"]) for day in days] == [("2031-03-11", 0), ("2031-03-10", 1)]
    gateway.call("daily_delete_day", date="2031-03-10")
    with pytest.raises(ToolError, match="nothing is logged for 2031-03-10"):
        gateway.call("daily_get_day", date="Monday")


def test_the_template_is_a_setting(kota):
    gateway = kota("daily", settings="[daily.template.checklist]\nstretched = false")
    assert gateway.call("daily_get_template", date="2031-01-02") == {
        "date": "2031-01-02",
        "template": {"checklist": {"stretched": False}},
    }
