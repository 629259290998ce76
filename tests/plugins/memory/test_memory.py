import datetime as dt

import pytest
from support.databases import clock as clock
from support.databases import engine as engine

from kota_core import ToolError


@pytest.fixture
def gateway(kota, engine, clock):
    return kota("memory")


def keys(gateway, query, **arguments):
    return [row["key"] for row in gateway.call("memory_search", query=query, **arguments)["memories"]]


def test_every_kind_of_value_comes_back_as_it_was(gateway):
    for value in ("007", 2**62 + 1, 1.0, None, False, "a\0b", [], {"é": [1, {"x": None}]}):
        gateway.call("memory_set", key="It", value=value)
        found = gateway.call("memory_get", query="IT")
        assert (repr(found["value"]), found["confidence"]) == (repr(value), 1)
    assert gateway.call("memory_list") == {"keys": ["preferences:It"]}


def test_a_key_keeps_its_category_and_creation_time(gateway, clock):
    first = gateway.call("memory_set", key="Straße", value=1, category="connections")
    clock.shift(dt.timedelta(days=400))
    second = gateway.call("memory_set", key="STRASSE", value=2)
    assert (second["category"], second["created_at"]) == ("connections", first["created_at"])
    assert second["last_updated"] > first["last_updated"]
    assert gateway.call("memory_get", query="connections:strasse")["value"] == 2
    assert gateway.call("memory_get", query="state:strasse") == {"found": False}


def test_get_finds_the_best_match_or_says_that_there_is_none(gateway):
    gateway.call("memory_set", key="current_work_context", value="Quarterly report")
    gateway.call("memory_set", key="sam_email", value={"company": "Fernwood"})
    for query, key in {
        "work": "current_work_context",
        "curent work contxt": "current_work_context",
        "fernwood": "sam_email",
        "What is Sam's email?": "sam_email",
        "sam_em": "sam_email",
    }.items():
        found = gateway.call("memory_get", query=query)
        assert (found.get("key"), 0.6 <= found["confidence"] < 1) == (key, True), query
    for query in ("kim_email", "zebra", "???"):
        assert gateway.call("memory_get", query=query) == {"found": False}


def test_a_question_finds_its_subject_and_no_other_persons(gateway):
    facts = {"coffee order": "flat white", "sam_email": "s@example.com", "wife tea": "sencha", "editor": "Helix"}
    for key, value in (facts | {"gym schedule": "Mondays", "office": "has a coffee machine"}).items():
        gateway.call("memory_set", key=key, value=value)
    for query, key in {
        "what coffee do I drink?": "coffee order",
        "How do I usually take my coffee?": "coffee order",
        "what's my favourite coffee": "coffee order",
        "Which tea does my wife like to drink?": "wife tea",
        "which editor does the user work in?": "editor",
        "When do I visit the gym?": "gym schedule",
        "what coffee does Kim drink?": None,
        "what car do I drive?": None,
    }.items():
        assert gateway.call("memory_get", query=query).get("key") == key, query
    assert gateway.call("memory_get", query="What is Kim's email?") == {"found": False, "related_keys": ["sam_email"]}


def test_update_merges_appends_and_joins(gateway):
    for value, addition, merged in [
        (
            {"a": {"x": 1}, "l": [1], "s": "old"},
            {"a": {"y": 2}, "l": [2], "s": "new"},
            {"a": {"x": 1, "y": 2}, "l": [1, 2], "s": "new"},
        ),
        ([1], 2, [1, 2]),
        ([1], [2, 3], [1, 2, 3]),
        ("one", "two", "one\ntwo"),
    ]:
        gateway.call("memory_set", key="k", value=value)
        assert gateway.call("memory_update", key="K", addition=addition)["value"] == merged


def test_a_refused_change_loses_nothing(gateway):
    gateway.call("memory_set", key="k", value="kept")
    for tool, arguments, cause in [
        ("memory_update", {"key": "k", "addition": {"a": 1}}, "memory_set"),
        ("memory_set", {"key": "k", "value": "x" * 70_000}, "limit"),
        ("memory_set", {"key": "  ", "value": 1}, "blank"),
        ("memory_delete", {"key": "kk"}, "Not found"),
    ]:
        with pytest.raises(ToolError, match=cause):
            gateway.call(tool, **arguments)
    assert gateway.call("memory_get", query="k")["value"] == "kept"


def test_search_finds_the_same_on_both_engines(gateway):
    gateway.call("memory_set", key="meetings", value="No calls before ten")
    gateway.call(
        "memory_set", key="Will", value={"mail": "will@example.org", "likes": "Café meeting"}, category="connections"
    )
    gateway.call("memory_set", key="trip", value="東京に行く, Москва")
    assert keys(gateway, "meeting") == ["meetings", "Will"]
    assert keys(gateway, "meeting", category="connections") == ["Will"]
    for query in ("CAFE", "will", "example.org", '"cafe" *:&!('):
        assert keys(gateway, query) == ["Will"]
    assert keys(gateway, "東京") == keys(gateway, "москва") == ["trip"]
    assert keys(gateway, "calls before breakfast") == ["meetings"]
    assert "note" in gateway.call("memory_search", query="calls before breakfast")
    gateway.call("memory_set", key="meetings", value="Any time")
    gateway.call("memory_delete", key="will")
    assert keys(gateway, "calls") == keys(gateway, "cafe") == []


def test_pages_of_a_search_hold_each_match_once(gateway):
    for number in range(30):
        gateway.call("memory_set", key=f"{'tea' if number % 3 else 'drink'} {number}", value="tea")
    found = [key for offset in range(0, 30, 7) for key in keys(gateway, "tea", limit=7, offset=offset)]
    assert len(set(found)) == len(found) == 30
    assert all(key.startswith("tea") for key in found[:20])


def test_cleared_state_and_replaced_notes_are_archived(gateway):
    gateway.call("memory_set", key="favourite tea", value="sencha")
    gateway.call("memory_set", key="current_project", value="roof")
    gateway.call("memory_save_conversation_notes", summary="first", nextSteps=["call"])
    gateway.call("memory_save_conversation_notes", summary="second")
    assert gateway.call("memory_get", query="state:conversation_notes")["value"]["summary"] == "second"
    assert gateway.call("memory_clear_state") == {"archived": 2}
    assert gateway.call("memory_list") == {"keys": ["preferences:favourite tea"]}
    archived = [row["value"] for row in gateway.call("memory_list_archived")["archived"]]
    assert (archived[0]["summary"], archived[1], archived[2]["nextSteps"]) == ("second", "roof", ["call"])


def test_a_fact_that_is_replaced_from_another_category_is_handed_back(gateway):
    gateway.call("memory_set", key="connections:sam", value="my brother")
    result = gateway.call("memory_set", key="preferences:sam", value="likes tea")
    assert result["replaced"] == {"category": "connections", "value": "my brother"}
    assert "replaced" not in gateway.call("memory_set", key="sam", value="likes coffee")
    assert "replaced" not in gateway.call("memory_set", key="sam", value="likes coffee", category="patterns")
