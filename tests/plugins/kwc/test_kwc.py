import pytest
from support.databases import clock as clock
from support.databases import engine as engine

from kota_core import ToolError


@pytest.fixture
def gateway(kota, engine, clock):
    return kota("kwc")


def trick(code, *seconds):
    return {"code": code, "attempts": [{"durationSeconds": each} for each in seconds]}


def test_a_tricks_score_defaults_to_its_level(gateway):
    assert gateway.call("kwc_get_lineup") == {"tricks": []}
    gateway.call("kwc_set_lineup", tricks=[{"code": "1-1"}])
    gateway.call("kwc_set_lineup", tricks=[{"code": "10-4"}, {"code": "own", "score": 3}])
    assert [each["score"] for each in gateway.call("kwc_get_lineup")["tricks"]] == [10, 3]


def test_runs_of_one_instant_are_told_apart(gateway):
    first, second = (gateway.call("kwc_add_run", date="today", tricks=[trick("9-4", n)], notes="x") for n in (5, 6))
    changed = gateway.call("kwc_update_run", recorded_at=second["recorded_at"], date="yesterday")
    assert (changed["date"], changed["notes"], changed["total_seconds"]) == ("2031-03-11", "x", 6)
    assert gateway.call("kwc_list_runs", date="today")["runs"] == [first]
    gateway.call("kwc_delete_run", recorded_at=first["recorded_at"])
    assert gateway.call("kwc_list_runs")["runs"] == [changed]
    with pytest.raises(ToolError, match="Not found"):
        gateway.call("kwc_delete_run", recorded_at=first["recorded_at"])


def test_statistics_and_trends(gateway):
    assert gateway.call("kwc_get_run_stats") == {"runs": 0}
    for days_ago, attempts in ((20, (30, 20)), (19, (20,)), (2, (12,)), (1, (10,)), (0, (3, 5))):
        gateway.call("kwc_add_run", date=f"{days_ago} days ago", tricks=[trick("9-4", *attempts), trick("5-1", 10)])
    assert gateway.call("kwc_get_trick_stats", trick_code="9-4") == {
        "trick_code": "9-4",
        "samples": 5,
        "median_seconds": 12,
        "iqr_seconds": 10,
        "outliers": [50],
    }
    assert gateway.call("kwc_get_trick_stats", trick_code="9-4", days=2)["median_seconds"] == 9
    runs = gateway.call("kwc_get_run_stats", top=1)
    assert (runs["median_seconds"], [run["date"] for run in runs["most_consistent"]]) == (22, ["2031-03-11"])
    trend = gateway.call("kwc_get_trend", trick_code="9-4")
    assert ([point["median_seconds"] for point in trend["points"]], trend["change_percent"]) == (
        [50, 35, 12, 11, 10],
        -80,
    )
    directions = {each["trick_code"]: each["direction"] for each in gateway.call("kwc_get_trend")["tricks"]}
    assert directions == {"9-4": "improving", "5-1": "stable"}
    with pytest.raises(ToolError, match="5-1, 9-4"):
        gateway.call("kwc_get_trend", trick_code="1-1")
