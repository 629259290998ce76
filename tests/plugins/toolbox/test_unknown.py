"""Under `--server`: what KOTA does not know is decided on like any call, and KOTA takes no liberty of its own."""

import asyncio
import json
import os
import socket

import pytest
from support.processes import META, STATELESS, Serving, StdioClient, eventually, run_kota
from support.ruling import IS_MARKED, needs_cel, write_rules
from support.servers import puppet, received_by_puppet, scripted, write_config

from kota_core import Origin
from kota_toolbox._upstream import relay
from kota_toolbox._upstream.listing import waits_to_be_called

pytestmark = pytest.mark.plugins("tokens")

TOOLS = {"tools/list": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ("look", "wipe")]}}
DONE = {"answer": {"result": {"done": True}}}


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


def methods_in(log):
    return [each.get("method") for each in received_by_puppet(log)]


def test_an_unknown_method_is_on_record_and_no_way_round_a_guard(kota_home, log):
    write_config(kota_home, {"s": puppet(results=TOOLS, log=log)})
    (kota_home / "filter-config.json").write_text('{"blocklist": ["s__wipe", "s__acme/drop*"]}')
    (kota_home / "kota.toml").write_text('[audit]\nrecord = "all"\n[policy]\nconfirm = ["s__acme/risky"]')
    with StdioClient("--server", "s") as client:
        client.notify("acme/dropped")
        client.notify("tools/call", name="wipe")
        client.notify("acme/poke")
        refused = [("acme/drop", {}), ("acme/risky", {}), ("Tools/Call", {}), ("acme/run", {"steps": [{"do": "wipe"}]})]
        for method, params in refused:
            assert "error" in client.request(method, **params, cue=DONE)
        assert client.result("acme/run", steps=[{"do": "look"}], cue=DONE) == {"done": True}
    assert methods_in(log)[-3:] == ["tools/list", "acme/poke", "acme/run"]
    records = json.loads(run_kota("audit", "--json").stdout)["records"]
    assert sorted(each["name"] for each in records if each["outcome"] == "ok") == ["s__acme/poke", "s__acme/run"]
    assert sum(each["outcome"] == "denied" for each in records) == 6


@needs_cel
@pytest.mark.parametrize("deciding", [{}, {"then": "allow"}, {"then": "ask"}])
def test_an_unknown_method_gets_the_marks_of_its_servers_tools(kota_home, deciding):
    write_config(kota_home, {"s": puppet(results=TOOLS)})
    marking = {"tools": ["s__look"], "mark": "untrusted", **deciding}
    write_rules(kota_home, marking, {"name": "not now", "tools": ["s__wipe"], "when": IS_MARKED, "then": "deny"})
    with StdioClient("--server", "s") as client:
        assert client.result("tools/call", name="wipe", cue=DONE) == {"done": True}
        assert client.result("acme/browse", cue=DONE) == {"done": True}
        assert "not now" in client.error("wipe")


def test_a_token_needs_the_whole_server_for_an_unknown_method(kota_home, log):
    write_config(kota_home, {"s": puppet(results=TOOLS, log=log)})
    scopes = {
        "whole": ["--allow", "s__*"],
        "one": ["--allow", "s__look"],
        "most": ["--allow", "s__*", "--allow", "!s__wipe"],
    }
    tokens = {
        name: json.loads(run_kota("token", "create", name, "--owner", *flags, "--json").stdout)["token"]
        for name, flags in scopes.items()
    }
    with Serving() as server:
        for name, token in tokens.items():
            client = server.client("/mcp?server=s", token=token)
            client.notify(f"acme/from-{name}")
            assert ("result" in client.request(f"acme/by-{name}", cue=DONE)) == (name == "whole")
    assert {each for each in methods_in(log) if each.startswith("acme")} == {"acme/from-whole", "acme/by-whole"}


@pytest.mark.parametrize(
    ("capabilities", "waits"),
    [
        ({"tools": {"listChanged": True}, "logging": {}, "experimental": {}}, True),
        ({"resources": {}, "extensions": {"io.modelcontextprotocol/skills": {}}}, True),
        ({"tools": {}, "experimental": {"claude/channel": {}}}, False),
        ({"tools": {}, "extensions": {"com.example/events": {}}}, False),
        ({"tools": {}, "triggers": True}, False),
        ({"logging": {}}, False),
    ],
)
def test_only_known_capabilities_show_that_a_server_waits_to_be_called(capabilities, waits):
    assert waits_to_be_called(capabilities) == waits


def test_a_servers_first_question_waits_for_its_client_and_its_log_level_is_the_clients(kota_home, log):
    hello = {"capabilities": {"tools": {}, "logging": {}}}
    write_config(kota_home, {"s": puppet(hello=hello, opening=[{"id": "first", "method": "acme/who"}], log=log)})
    with StdioClient("--server", "s", answers={"acme/who": lambda _: {"it": "is me"}}) as client:
        eventually(lambda: {"jsonrpc": "2.0", "id": "first", "result": {"it": "is me"}} in received_by_puppet(log))
        client.result("logging/setLevel", level="error")
        eventually(lambda: "logging/setLevel" in methods_in(log))
    levels = [each["params"] for each in received_by_puppet(log) if each.get("method") == "logging/setLevel"]
    assert levels == [{"level": "error"}]


def test_a_stateless_client_can_listen_for_what_only_its_server_knows(kota_home, log):
    write_config(kota_home, {"s": puppet(stateless=True, log=log)})
    granted = {"method": "notifications/subscriptions/acknowledged", "params": {"notifications": {"builds": ["main"]}}}
    wanted = {"builds": ["main", "old"], "toolsListChanged": True}
    with StdioClient("--server", "s", version=STATELESS) as client:
        cue = {"first": [granted, {"method": "acme/built", "params": {"ok": False}}]}
        tag = {f"{META}subscriptionId": client.begin("subscriptions/listen", notifications=wanted, cue=cue).id}
        assert eventually(lambda: client.notifications("acme/built")) == [{"ok": False, "_meta": tag}]
        assert client.heard[0]["params"] == {
            "notifications": {"builds": ["main"], "toolsListChanged": True},
            "_meta": tag,
        }
    assert received_by_puppet(log)[-1]["params"]["notifications"] == {"builds": ["main", "old"]}


@pytest.mark.parametrize(("flags", "ends_well"), [({"server": "s"}, True), ({}, False)], ids=["alone", "gateway"])
def test_a_direct_client_sets_its_own_time_limit(kota, kota_home, monkeypatch, flags, ends_well):
    monkeypatch.setattr(relay, "CALL_SECONDS", 0.01)
    write_config(kota_home, {"s": scripted({"prefix": ""})})
    gateway = kota("toolbox", "stdio")

    async def call():
        near, far = socket.socketpair()
        origin = Origin(environ=dict(os.environ))
        serving = asyncio.create_task(
            gateway.gateway.serve_stream(*await asyncio.open_connection(sock=far), flags, origin)
        )
        reader, writer = await asyncio.open_connection(sock=near)
        params = {"name": "wait", "arguments": {"seconds": 0.2}}
        writer.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode() + b"\n")
        response = json.loads(await reader.readline())
        writer.close()
        await serving
        return response["result"]

    assert ("timed out" not in str(gateway.run(call()))) == ends_well


@pytest.mark.slow
@pytest.mark.parametrize("resident", ["1", "0"])
@pytest.mark.parametrize(("flags", "seconds"), [(["--server", "s"], 3.2), ([], 1.2)], ids=["alone", "gateway"])
def test_a_server_gets_the_time_to_save_that_its_client_would_give(kota_home, log, resident, flags, seconds):
    write_config(kota_home, {"s": puppet(goodbye=seconds, log=log)})
    with StdioClient(*flags, env={"KOTA_RESIDENT": resident}) as client:
        client.tools()
        client.process.stdin.close()
        assert client.process.wait(30) == 0
    assert methods_in(log)[-1] == "goodbye"
