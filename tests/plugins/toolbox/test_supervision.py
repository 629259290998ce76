import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.processes import KOTA, STATELESS, Process, Serving, StdioClient, eventually, is_running, run_kota
from support.servers import scripted, write_config

pytestmark = [pytest.mark.slow, pytest.mark.plugins()]


def lines(path):
    return path.read_text().split() if path.exists() else []


def children(process):
    return subprocess.run(["pgrep", "-P", str(process.pid)], capture_output=True, text=True).stdout.split()


def test_a_crash_fails_the_calls_in_flight_and_the_next_call_finds_a_new_process(kota_home):
    write_config(kota_home, {"up": scripted({"env": {"API_KEY": "sk-0123456789"}}, clingy=True)})
    with StdioClient() as client:
        old = client.value("up__facts")["pids"]
        waiting = client.begin("tools/call", name="up__wait", arguments={"seconds": 60})
        error = client.error("up__die", words="bad key sk-0123456789")
        assert error.startswith("The server up exited with code 3.") and error.endswith("fatal: bad key ***")
        assert waiting.result(20)["result"]["content"][0]["text"] == error
        facts = client.value("up__facts")
        assert [each["params"]["name"] for each in facts["seen"] if each.get("method") == "tools/call"] == ["facts"]
        assert facts["pids"] != old and not any(map(is_running, old))
        log = run_kota("logs", "up").stdout
        assert "opening the database" in log and "sk-0123456789" not in log + client.stderr


def test_a_server_that_keeps_failing_is_left_alone_for_longer_and_longer(kota_home, tmp_path):
    write_config(kota_home, {"up": scripted(broken=True, starts=str(starts := tmp_path / "starts"))})
    with StdioClient() as client:
        errors = [client.error("up__echo") for _ in range(30)]
    assert "no licence key" in errors[-1] and "The next start is in" in errors[-1] and len(lines(starts)) <= 7


def test_a_call_times_out_unless_it_makes_progress(kota_home):
    write_config(kota_home, {"up": scripted({"timeout": 1})})
    with StdioClient() as client:
        steady = client.begin(
            "tools/call", name="up__wait", arguments={"seconds": 0.1, "steps": 20}, _meta={"progressToken": 1}
        )
        assert "up timed out: no answer or progress in 1 s" in client.error("up__wait", seconds=60)
        assert "isError" not in steady.result(30)["result"]
        assert "notifications/cancelled" in [each.get("method") for each in client.value("up__facts")["seen"]]


def test_the_handshake_never_waits_and_the_first_list_only_for_a_while(kota_home, tmp_path):
    late = scripted(needs=str(tmp_path / "go"))
    write_config(kota_home, {"slow": scripted(delay=1.5), "late": late, "mute": scripted(mute=True)})
    with StdioClient() as client:
        assert "Notes" not in client.hello.get("instructions", "")
        names = client.tools()
        assert "slow__echo" in names and "late__echo" not in names
        client.heard.clear()
        (tmp_path / "go").touch()
        eventually(lambda: client.notifications("notifications/tools/list_changed"))
        assert "late__echo" in client.tools()


@pytest.mark.parametrize(("on_probe", "first_starts"), [("ignore", 1), ("exit", 2)])
def test_an_older_server_that_takes_the_probe_badly_is_reached_and_remembered(
    kota_home, tmp_path, on_probe, first_starts
):
    write_config(kota_home, {"up": scripted(on_probe=on_probe, starts=str(starts := tmp_path / "starts"))})
    for expected in (first_starts, first_starts + 1):
        with StdioClient(version=STATELESS) as client:
            seen = client.value("up__facts")["seen"]
        assert len(lines(starts)) == expected
    assert seen[0]["method"] == "initialize"


def test_noise_floods_bad_tools_and_large_results_are_survived(kota_home):
    bad = ["text", {"name": "a", "inputSchema": ["x"]}, {"name": "b", "description": 3}, {"name": "bare"}]
    bad += [{"name": "c", "icons": ["c.png"]}, {"name": "d", "annotations": {"readOnlyHint": "maybe"}}]
    json_logs = '{"id": 2, "msg": "x"}\n{"level": 30, "method": "GET"}\n'
    noisy = scripted({"maxMessageBytes": 30 << 20}, noise=json_logs + "log: {half}\n\n[1]\n> ", more_tools=bad)
    write_config(kota_home, {"up": noisy, "calm": scripted()})
    with StdioClient() as client:
        tools = client.tools()
        assert (
            tools["up__bare"]["inputSchema"] == {"type": "object"} and not {f"up__{x}" for x in "abcd"} & tools.keys()
        )
        for stream in ("stdout", "stderr"):
            flood = client.begin("tools/call", name="up__bulk", arguments={"stream": stream, "lines": 200_000})
            assert client.value("calm__echo") == {} and flood.result(60)["result"]["content"][0]["text"] == "y"
        pids = client.value("up__facts")["pids"]
        assert len(client.call("up__bulk", size=20 << 20)["content"][0]["text"]) == 20 << 20
        assert not client.notifications("GET")
        neighbour = client.begin("tools/call", name="up__wait", arguments={"seconds": 1})
        assert "raise its maxMessageBytes" in client.error("up__bulk", size=31 << 20)
        assert "isError" not in neighbour.result(30)["result"] and client.value("up__facts")["pids"] == pids


def test_a_child_gets_a_minimal_environment(kota_home):
    kept = {
        "HTTPS_PROXY": "http://127.0.0.1:1",
        "no_proxy": "*",
        "NODE_EXTRA_CA_CERTS": "/c",
        "LC_TIME": "C",
        "TEAM_ID": "7",
    }
    secret = {"MCP_AUTH_TOKEN": "secret-1", "GITHUB_TOKEN": "secret-2", "KOTA_SLACK_TOKEN": "secret-3"}
    write_config(kota_home, {"up": scripted({"env": {"OWN": "1"}, "inheritEnv": ["TEAM_*", "KOTA_*", "MCP_*"]})})
    with StdioClient(env=kept | secret) as client:
        env = client.value("up__facts")["env"]
    assert {**kept, "OWN": "1"}.items() <= env.items() and "secret-" not in json.dumps(env)


@pytest.mark.fresh
@pytest.mark.parametrize(
    "ending",
    [
        "SIGKILL",
        *(pytest.param(each, marks=pytest.mark.slow) for each in ("SIGINT", "SIGTERM", "end of stdin", "serve")),
    ],
)
def test_no_child_or_grandchild_outlives_the_gateway(kota_home, ending):
    write_config(kota_home, {name: scripted(clingy=True) for name in "abc"})
    with Serving() if ending == "serve" else StdioClient() as gateway:
        client = gateway.client().listen() if ending == "serve" else gateway
        pids = [pid for name in "abc" for pid in client.value(f"{name}__facts")["pids"]] + children(gateway.process)
        client.begin("tools/call", name="a__wait", arguments={"seconds": 60})
        if ending == "end of stdin":
            gateway.process.stdin.close()
        else:
            gateway.process.send_signal(getattr(signal, ending, signal.SIGTERM))
        eventually(lambda: not any(map(is_running, pids)))
        assert gateway.process.wait(20) == (-9 if ending == "SIGKILL" else 0) and "Traceback" not in gateway.stderr


def test_thirty_cached_servers_are_listed_with_no_child_running(kota_home):
    write_config(kota_home, {f"s{n}": scripted(label=str(n)) for n in range(30)})
    run_kota("refresh")
    with StdioClient() as client:
        assert sum(name.endswith("__echo") for name in client.tools()) == 30
        assert len(client.result("prompts/list")["prompts"]) >= 30 and "Notes of 0." in client.hello["instructions"]
        assert children(client.process) == []
        assert client.value("s7__facts")["label"] == "7"
        states = eventually(lambda: [s for g in status() for s in g["servers"] if s["state"] == "running"])
        assert [(each["name"], each["tools"]) for each in states] == [("s7", 12)]


def status():
    return json.loads(run_kota("status", "--json").stdout)["gateways"]


def test_every_start_refreshes_the_cache_and_a_damaged_one_is_ignored(kota_home):
    write_config(kota_home, {"up": scripted()})
    with StdioClient() as client:
        client.call("up__add_tool", name="passing")
        assert "up__passing" in client.tools()
    with StdioClient() as client:
        assert "up__passing" in client.tools()
        client.call("up__echo")
        assert "up__passing" not in client.tools()
    for path in kota_home.glob("cache/catalog/*"):
        path.write_text('{"tools": 3}')
    assert "up__echo" in run_kota("tools").stdout


def test_an_idle_server_is_stopped_only_if_asked(kota_home):
    write_config(kota_home, {"idle": scripted({"idleTimeout": 0.3}), "kept": scripted()})
    with StdioClient() as client:
        kept, idle = (client.value(f"{name}__facts")["pids"] for name in ("kept", "idle"))
        eventually(lambda: not is_running(idle[0]))
        assert client.value("idle__facts")["pids"] != idle and client.value("kept__facts")["pids"] == kept


def test_a_server_that_announces_no_changes_is_asked_again(kota_home):
    write_config(kota_home, {"up": scripted(silent=True)})
    with StdioClient() as client:
        client.call("up__add_tool", name="late")
        eventually(lambda: "result" in client.request("tools/call", name="up__late"))


def test_a_secret_of_many_lines_is_masked(kota_home):
    key = "\n".join(f"line-{n:02}-of-the-private-key" for n in range(30))
    write_config(kota_home, {"up": scripted({"env": {"PRIVATE_KEY": key}})})
    with StdioClient() as client:
        error = client.error("up__die", words=key)
    assert "***" in error and "private-key" not in error


@pytest.mark.parametrize("event", ["crash", "edit"])
def test_a_subscription_outlives_a_restart(kota_home, event):
    write_config(kota_home, {"up": scripted()})
    with StdioClient() as client:
        client.listen("note://shared")
        client.error("up__die") if event == "crash" else write_config(kota_home, {"up": scripted(label="new")})
        client.tools()
        eventually(lambda: "resources/subscribe" in [each.get("method") for each in client.value("up__facts")["seen"]])


@pytest.mark.skipif(sys.platform == "win32", reason="uses a signal")
def test_status_shows_each_live_gateway(kota_home):
    write_config(kota_home, {"up": scripted()})
    with StdioClient() as first, Serving() as second:
        first.error("up__die")
        eventually(lambda: "exited with code 3" in run_kota("status").stdout and len(status()) == 2)
        os.kill(first.process.pid, signal.SIGKILL)
        first.process.wait()
        assert [each["endpoint"] for each in status()] == [f"{second.url}/mcp"]
    assert status() == []


@pytest.mark.fresh
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_client_that_stops_reading_holds_its_server_back_and_loses_nothing(kota_home):
    write_config(kota_home, {"up": scripted(forgetful=True)})
    call = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "up__bulk", "arguments": {"size": 1 << 20}}}
    with Process([KOTA, "stdio"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as gateway:
        gateway.process.stdin.write(b"".join(json.dumps({**call, "id": n}).encode() + b"\n" for n in range(300)))
        gateway.process.stdin.flush()
        gateway.process.stdout.peek()
        time.sleep(3)
        ids = [json.loads(gateway.process.stdout.readline())["id"] for _ in range(300)]
        peak = Path(f"/proc/{gateway.process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    assert sorted(ids) == list(range(300)) and int(peak) < 150 * 1024


def test_a_call_that_waits_for_a_start_follows_an_edit_of_that_server(kota_home, tmp_path):
    entry, began = scripted(label="old"), tmp_path / "began"
    slow = ["-c", 'touch "$0"; sleep 2; exec "$@"', str(began), entry["command"], *entry["args"]]
    write_config(kota_home, toolboxes={"box": {"mcpServers": {"up": {"command": "sh", "args": slow}}}})
    with StdioClient() as client:
        waiting = client.begin("tools/call", name="box__up__facts")
        eventually(began.exists)
        write_config(kota_home, toolboxes={"box": {"mcpServers": {"up": scripted(label="new")}}})
        client.tools()
        assert '"label": "new"' in waiting.result(30)["result"]["content"][0]["text"]
