"""`kota audit` as the owner's history."""

import contextlib
import json
import signal
import sqlite3
import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa
from support.databases import engine as engine
from support.people import As
from support.processes import KOTA, Process, Serving, StdioClient, eventually, run_kota
from support.servers import scripted, write_config
from support.stored_secrets import holders, store
from support.users import user_token

from kota_audit import History

pytestmark = pytest.mark.plugins("memory", "policy", "tokens")


def audit(*words):
    return json.loads(run_kota("audit", "--json", *words).stdout)


def test_the_history_says_who_called_what_and_how_large_the_answer_was(kota_home, engine):
    (kota_home / "kota.toml").write_text('[audit]\nrecord = "all"\narguments = true')
    write_config(kota_home, {"up": scripted()})
    with StdioClient() as client:
        client.call("up__bulk", size=50_000, password="opensesame", note="n" * 20_000)
        client.error("up__die")
    run_kota("call", "up__bulk", "size=10", env={"KOTA_AUDIT_RESULTS": "true"})
    first, _, last = audit("--since", "1h 30m")["records"]
    assert (first["client"], last["client"]) == ("test", "kota call") and 50_000 < first["result_bytes"] < 50_100
    assert "opensesame" not in first["arguments"] and len(first["arguments"]) < 10_100
    assert audit("--show", first["id"])["result"] is None and "y" * 10 in str(audit("--show", last["id"])["result"])
    assert audit("--client", "kota*")["records"] == [last] and not audit("--since", "0s")["records"]
    totals = audit("--totals", "--server", "up")
    assert [(row["name"], row["calls"], row["errors"]) for row in totals["tools"]] == [
        ("up__bulk", 2, 0),
        ("up__die", 1, 1),
    ]
    assert [(row["source"], row["calls"]) for row in totals["sources"]] == [("up", 3)]
    assert {"up__echo", "up__bulk"} & {row["name"] for row in totals["unused"]} == {"up__echo"}
    assert "NEVER USED" in run_kota("audit", "--totals").stdout and "kota call" in run_kota("audit").stdout


def test_follow_shows_calls_as_they_end(kota_home):
    (kota_home / "kota.toml").write_text('[audit]\nrecord = "all"')
    with Process([KOTA, "audit", "--follow"], stdout=subprocess.PIPE) as following, StdioClient() as client:
        for name in ("toolkit_list_bundles", "toolkit_get_context"):
            client.call(name)
            assert name.encode() in following.process.stdout.readline()


def test_the_history_masks_a_secret_that_the_call_itself_has_read_and_nothing_else(kota_home, monkeypatch):
    monkeypatch.setenv("KOTA_SECRET_KEY", "a passphrase for this test")
    (kota_home / "kota.toml").write_text('[audit]\nrecord = "all"\narguments = true\nresults = true')
    store("WORD", secret := 'tiger"lily-é-orchid')
    write_config(kota_home, {"up": {**scripted(), "env": {"WORD": "${secret:WORD}"}}})
    run_kota("refresh")  # so that the next command starts the server only within the call
    plain = {"url": "http://localhost:8080", "to": "ada@example.com"}
    hidden = {"note": secret, "quoted": f"said {json.dumps(secret)}", "rows": '[{"password": "opensesame"}]'}
    run_kota("call", "up__echo", json.dumps(plain | hidden))
    (record,) = audit()["records"]
    assert record["arguments"] == plain | {"note": "***", "quoted": 'said "***"', "rows": [{"password": "***"}]}
    assert not holders(kota_home, "orchid", "opensesame")


def test_one_users_history_holds_no_call_of_a_user_with_a_like_name(kota, engine):
    running, names = kota("audit", "memory"), ["ann", "Ann", "a*"]
    for name in names:
        As(running, name).call("memory_list")
    eventually(lambda: len(audit()["records"]) == len(names))
    assert [[each["user"] for each in audit("--user", name)["records"]] for name in names] == [[each] for each in names]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_the_last_calls_are_recorded_when_a_signal_ends_the_gateway(kota_home, number):
    (kota_home / "kota.toml").write_text('[audit]\nrecord = "all"')
    # A test run under nohup would hand its ignored SIGHUP down.
    heed = "import os, signal, sys; signal.signal(signal.SIGHUP, signal.SIG_DFL); os.execv(sys.argv[1], sys.argv[1:])"
    with StdioClient(command=(sys.executable, "-c", heed, KOTA, "stdio")) as client:
        for _ in range(20):
            client.call("toolkit_get_context")
        client.process.send_signal(number)
        assert client.process.wait(20) == 0
    assert len(audit()["records"]) == 20


def test_every_answered_call_of_gateways_that_are_killed_is_on_record_once(kota_home, engine):
    (kota_home / "kota.toml").write_text('[audit]\nrecord = "all"')
    write_config(kota_home, {"a": scripted(), "b": scripted()})
    with StdioClient("--server", "a") as first, StdioClient("--server", "b") as second:
        second.call("echo")
        assert len(audit()["records"]) == 1  # read from beside a gateway that runs
        for _ in range(30):
            second.call("echo")
        second.error("refuse", error={"code": 1, "message": "No."})
        second.process.kill()
        first.call("echo")
        first.process.kill()
    assert run_kota("export").stdout.count('"a__echo"') == 1
    assert Counter(each["name"] for each in audit()["records"]) == {"a__echo": 1, "b__echo": 31, "b__refuse": 1}
    assert not list(kota_home.glob("audit-journal/*"))


def test_without_room_for_a_journal_a_call_waits_for_the_database(kota_home):
    (kota_home / "kota.toml").write_text('[audit]\nrecord = "all"')
    (kota_home / "audit-journal").touch()
    with StdioClient() as client:
        client.call("toolkit_get_context")
        client.process.kill()
    assert len(audit()["records"]) == 1


def test_a_refusal_is_denied_and_says_why(kota_home):
    (kota_home / "kota.toml").write_text('[audit]\nrecord = "all"\n[policy]\nconfirm = ["up__tell"]')
    (kota_home / "filter-config.json").write_text('{"blocklist": ["up__die"]}')
    write_config(kota_home, {"up": scripted(), "off": scripted()})
    run_kota("refresh"), run_kota("disable", "up__bulk"), run_kota("disable", "off")
    with StdioClient() as client:
        for name in ("up__die", "up__bulk", "up__tell", "nothing"):
            client.error(name)
        client.error("kota_call", name="up__die")
    with StdioClient("--server", "off") as client:
        client.error("echo")
    token = user_token("ann", "--allow", "memory_list", "--rate", "1")
    with Serving() as server:
        client = server.client(token=token)
        client.call("memory_list"), client.error("memory_list"), client.error("memory_get", query="k")
    reasons = [
        ("up__die", "filter-config.json: blocklist"),
        ("up__bulk", "context.json: disabled_tools"),
        ("up__tell", "confirmation"),
        ("nothing", "Unknown"),
        ("up__die", "filter-config.json: blocklist"),
        ("echo", "off is disabled"),
        ("memory_list", "Rate limit"),
        ("memory_get", "scope"),
    ]
    for record, (name, reason) in zip(audit("--outcome", "denied")["records"], reasons, strict=True):
        assert record["name"] == name
        assert reason in record["error"]
    assert [each["name"] for each in audit("--name", "!up__*", "--client", "!x", "--outcome", "ok")["records"]] == [
        "memory_list"
    ]


def test_a_refusal_is_denied_whichever_way_the_call_came(kota_home):
    (kota_home / "kota.toml").write_text('[audit]\nrecord = "all"')
    (kota_home / "filter-config.json").write_text('{"blocklist": ["*die"]}')
    write_config(kota_home, toolMode="proxy", toolboxes={"box": {"mcpServers": {"up": scripted()}}})
    with StdioClient() as client:
        client.call("workbench_open_toolbox", toolbox_name="box")
        client.error("workbench_use_tool", toolbox_name="box", tool_name="die")
        client.error("kota_call_readonly", name="box__up__echo")
    assert "Unknown or blocked" in run_kota("call", "box__up__die", "a=1", check=False).stderr
    names = [each["name"] for each in audit("--outcome", "denied")["records"]]
    assert names == ["workbench_use_tool", "kota_call_readonly", "box__up__die"]


def test_follow_reads_only_what_is_new(kota, kota_home):
    history = kota("audit").gateway.service(History)
    for number in range(2):
        history.note("me", "console", f"change {number}", {}, "ok")
    with contextlib.closing(sqlite3.connect(kota_home / "kota.db")) as connection:
        statements = []
        listen = lambda *event: statements.append(event[2:4])  # noqa: E731
        sa.event.listen(sa.Engine, "before_cursor_execute", listen)
        try:
            news = history.latest(
                10, datetime(2000, 1, 1, tzinfo=UTC), {"name": "change*"}, after=history.last_id() - 1
            )
        finally:
            sa.event.remove(sa.Engine, "before_cursor_execute", listen)
        plans = [connection.execute(f"EXPLAIN QUERY PLAN {text}", values).fetchone() for text, values in statements]
    assert [each["name"] for each in news] == ["change 1"]
    assert [plan[-1].split()[0] for plan in plans if plan and "audit_calls" in plan[-1]] == ["SEARCH", "SEARCH"]


def test_a_gateway_under_nohup_outlives_its_terminal():
    with StdioClient(command=("nohup", KOTA, "stdio")) as client:
        client.process.send_signal(signal.SIGHUP)
        for _ in range(200):
            client.call("toolkit_get_context")
