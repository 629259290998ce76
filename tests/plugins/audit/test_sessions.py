"""`kota sessions`, and periods and exports in `kota audit`."""

import csv
import io
import json
from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from plugins.resident.visiting import client_in
from support.databases import engine as engine
from support.processes import eventually, run_kota
from support.ruling import servers, write_rules
from support.servers import scripted, write_config

from kota_audit import History, period
from kota_audit._store import MIGRATIONS, AuditStore
from kota_core import KotaError, acting_as
from kota_storage import Storage

pytestmark = pytest.mark.plugins("scripts")

AUDIT = {"record": "all", "arguments": True}


def as_json(*words):
    return json.loads(run_kota(*words, "--json").stdout)


def test_a_session_is_one_story_across_its_servers_beside_another(kota_home, tmp_path):
    write_config(kota_home, servers())
    rules = [{"tools": ["web__fetch"], "mark": "untrusted"}, {"name": "never", "tools": ["git__push"], "then": "deny"}]
    write_rules(kota_home, *rules, {"name": "asks", "tools": ["git__log"], "then": "ask"}, audit=AUDIT)
    with client_in(tmp_path / "idle"):
        with client_in(tmp_path / "shop") as shop, client_in(tmp_path / "other") as other:
            shop.call("kota_call", name="web__fetch", arguments={"url": "=1+1"})
            other.call("git__echo")
            shop.error("git__push")
            shop.call("git__log")
            run_kota("restart", "web")
            run_kota("disable", "git__bulk")
            eventually(lambda: "git__bulk" not in shop.tools())
            shop.error("git__die")
        eventually(lambda: [each["is_open"] for each in as_json("sessions")] == [True, False, False])
        idle, shop, other = as_json("sessions")
    assert [(each["client"], each["folder"], each["calls"], each["errors"]) for each in (idle, shop, other)] == [
        ("test", str(tmp_path / name), *counts)
        for name, counts in (("idle", (0, 0)), ("shop", (4, 2)), ("other", (1, 0)))
    ]
    story = as_json("sessions", shop["id"][:8])["timeline"]
    assert [(each["name"], each["via"] or each["rule"]) for each in story if each["name"] != "server ended"] == [
        ("kota_call", None),
        ("web__fetch", "kota_call"),
        ("marked", None),
        ("git__push", "never"),
        ("git__log", "asks"),
        ("server restarted", None),
        ("config changed", None),
        ("git__die", None),
    ]
    shown = run_kota("sessions", shop["id"]).stdout
    assert all(each in shown for each in ("↳ web__fetch", "untrusted, by web__fetch", "[yes by client]", "code 3"))
    assert [each["name"] for each in as_json("audit", "--session", other["id"])["records"]] == ["git__echo"]
    assert sum(each["calls"] for each in as_json("audit", "--totals")["tools"]) == 5
    assert "no session" in run_kota("sessions", "zz", check=False).stderr


def test_unused_tools_are_those_that_a_client_lists(kota_home, tmp_path):
    write_config(kota_home, {name: scripted() for name in ("called", "idle", "nobodys")})
    write_rules(kota_home, audit=AUDIT)
    run_kota("refresh")
    with client_in(tmp_path, "--server", "called") as called, client_in(tmp_path, "--server", "idle"):
        called.call("echo")
    unused = as_json("audit", "--totals")["unused"]
    assert {each["source"] for each in unused} == {"called", "idle"}
    assert "called__echo" not in {each["name"] for each in unused}


def fill(running, count, **values):
    """One a minute up to now, in pairs that have the same time."""
    store = AuditStore(running.gateway.service(Storage).database("audit", MIGRATIONS, shared=True))
    usual = {
        "caller": "owner",
        "method": "tools/call",
        "source": "up",
        "outcome": "ok",
        "duration_ms": 1,
        "session": "s",
    }
    usual |= dict.fromkeys(("user", "via", "result_bytes")) | values
    now = datetime.now(UTC)
    store.add([{"at": now - timedelta(minutes=(count - n) // 2), "name": f"tool{n}", **usual} for n in range(count)])


def test_nothing_is_cut_off_unsaid(kota, engine):
    fill(kota("audit"), 2500)
    assert [each["name"] for each in as_json("audit", "--since", "1w")["records"]] == [f"tool{n}" for n in range(2500)]
    usual, ended = as_json("audit"), as_json("audit", "--until", "10m", "-n", "3")
    assert (len(usual["records"]), usual["more"], usual["records"][-1]["name"]) == (100, True, "tool2499")
    assert [each["name"] for each in ended["records"]] == ["tool2478", "tool2479", "tool2480"]
    assert "earlier records" in run_kota("audit").stderr
    assert len(run_kota("audit", "--format", "jsonl").stdout.splitlines()) == 2500


def test_an_export_keeps_text_as_text(kota):
    texts = {"client": '=HYPERLINK("x")', "error": 'a,"b"\n@c', "folder": " +1", "arguments": '{"a": "-1"}'}
    fill(kota("audit"), 1, **texts)
    (row,) = csv.DictReader(io.StringIO(run_kota("audit", "--format", "csv").stdout))
    assert {key: row[key] for key in texts} == texts | {"client": "'" + texts["client"], "folder": "' +1"}
    assert json.loads(run_kota("sessions", "s", "--format", "jsonl").stdout)["client"] == texts["client"]


def test_a_user_finds_only_their_own_sessions(kota):
    running = kota("audit")
    for user in ("ann", "bob"):
        fill(running, 2, user=user, session=user)
    history = running.gateway.service(History)
    with acting_as("ann"):
        assert [each["id"] for each in history.sessions()] == ["ann"]
        with pytest.raises(KotaError, match="no session"):
            history.session("bob")


@pytest.mark.parametrize(
    ("since", "until", "expected"),
    [
        ("yesterday at 15:00", "15:30", ("03-09 15:00", "03-09 15:30")),
        ("Yesterday", "yesterday", ("03-09 00:00", "03-10 00:00")),
        ("3pm", "9:00", ("03-09 15:00", "03-10 09:00")),
        ("2 hours ago", "1h 30m", ("03-10 08:00", "03-10 08:30")),
        ("friday", "March 8", ("03-06 00:00", "03-09 00:00")),
        ("2026-03-01T09:00Z", "now", ("03-01 18:00", "03-10 10:00")),
        ("last week", "08:15 today", ("03-03 10:00", "03-10 08:15")),
    ],
)
def test_times_are_read_as_people_type_them_in_their_zone(kota, since, until, expected):
    gateway = kota("audit", settings='timezone = "Asia/Tokyo"').gateway
    with time_machine.travel(datetime(2026, 3, 10, 1, tzinfo=UTC), tick=False):
        found = period(gateway, since, until)
    assert tuple(f"{each.astimezone(UTC) + timedelta(hours=9):%m-%d %H:%M}" for each in found) == expected


@pytest.mark.parametrize(("since", "until"), [("03/04/2026", None), ("soon", None), ("1h", "2h")])
def test_an_unclear_period_is_refused(kota, since, until):
    with pytest.raises(KotaError, match=r"--since|--until"):
        period(kota("audit").gateway, since, until)
