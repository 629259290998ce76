import json
from contextlib import ExitStack

import pytest
from support.processes import KOTA, META, STATELESS, Serving, StdioClient, eventually, is_running, run_kota
from support.servers import free_port, scripted, write_config

pytestmark = pytest.mark.plugins("memory", "policy", "tokens")


@pytest.fixture(autouse=True)
def _one_server(kota_home, monkeypatch):
    monkeypatch.setenv("KOTA_BRIDGE_LINGER", "0")
    write_config(kota_home, {"up": scripted()})


def test_everything_crosses_the_bridge(version):
    answers = {"elicitation/create": lambda _: {"action": "accept", "content": {"name": "Ada"}}}
    env = {"MCP_AUTH_TOKEN": "a-long-token"}
    with (
        Serving(env=env) as server,
        StdioClient("--connect", server.url, version=version, answers=answers, env=env) as client,
    ):
        assert "up__echo" in client.listen().tools()
        assert client.value("up__ask")["content"] == {"name": "Ada"}
        client.result("tools/call", name="up__add_tool", arguments={"name": "new"})
        eventually(lambda: "up__new" in client.tools() and client.notifications("notifications/tools/list_changed"))

        waiting = client.begin("tools/call", name="up__wait", arguments={"seconds": 60})
        eventually(lambda: '"wait"' in json.dumps(client.value("up__facts")["seen"]))
        client.cancel(waiting)
        eventually(lambda: "notifications/cancelled" in str(client.value("up__facts")["seen"]))


def test_ids_of_any_kind_and_bad_lines_are_answered():
    meta = {f"{META}protocolVersion": STATELESS, f"{META}clientCapabilities": {}}
    listen = {"id": "mine", "method": "subscriptions/listen", "params": {"_meta": meta, "notifications": {}}}
    with Serving() as server, StdioClient("--connect", server.url, "--view", "search", version=STATELESS) as client:
        client.write(b'nonsense\n[]\n{"jsonrpc":"2.0","id":"a","method":"ping"}\n')
        answers = [client.unmatched.get(timeout=20) for _ in range(3)]
        assert [(a["id"], a.get("error", {}).get("code")) for a in answers] == [
            (None, -32700),
            (None, -32600),
            ("a", None),
        ]
        client.write(json.dumps({"jsonrpc": "2.0", **listen}).encode() + b"\n")
        (heard,) = eventually(lambda: client.notifications("notifications/subscriptions/acknowledged"))
        assert heard["_meta"][f"{META}subscriptionId"] == "mine"
        assert "kota_search" in client.tools() and "up__echo" not in client.tools()


def test_a_missing_gateway_or_token_is_explained():
    ping = '{"jsonrpc":"2.0","id":1,"method":"ping"}\n'
    assert "cannot be reached" in run_kota("stdio", "--connect", f"http://127.0.0.1:{free_port()}", stdin=ping).stdout
    with Serving(env={"MCP_AUTH_TOKEN": "a-long-token"}) as server:
        assert "Set MCP_AUTH_TOKEN" in run_kota("stdio", "--connect", server.url, stdin=ping).stdout
    assert "expected a URL" in run_kota("stdio", "--connect", "8084", check=False).stderr


def test_a_client_outlives_a_restart_of_the_gateway():
    port = free_port()
    with ExitStack() as stack:
        with Serving("--port", port) as server:
            client = stack.enter_context(StdioClient("--connect", f"{server.url}/mcp"))
            first = client.value("up__facts")["pids"]
        with Serving("--port", port):
            assert client.value("up__facts")["pids"] != first


def test_install_writes_a_shared_entry_that_works(tmp_path):
    path = tmp_path / "mcp.json"
    run_kota("install", "cursor", "--shared", "--no-warm", "--file", path, env={"HOME": str(tmp_path)})
    entry = json.loads(path.read_text())["mcpServers"]["kota"]
    assert [entry["command"], *entry["args"]] == [KOTA, "stdio", "--shared"]
    with StdioClient(command=[entry["command"], *entry["args"]], env=entry["env"]) as client:
        facts = json.loads(run_kota("call", "--shared", "up__facts", env=entry["env"]).stdout)
        assert client.value("up__facts")["pids"] == facts["pids"]


def test_a_server_of_the_shell_stays_for_the_next_command_and_then_ends(monkeypatch):
    monkeypatch.setenv("KOTA_BRIDGE_LINGER", "3")
    (first,), (second,) = (json.loads(run_kota("call", "--shared", "up__facts").stdout)["pids"] for _ in range(2))
    assert first == second
    eventually(lambda: not is_running(first))


@pytest.mark.parametrize("url", ["http://127.0.0.1:abc", "http://127.0.0.1:99999/mcp", "http://local host/mcp"])
def test_a_mistyped_address_is_named(url):
    done = run_kota("call", "--connect", url, "memory_list", check=False)
    assert done.returncode == 1 and "--connect: expected a URL" in done.stderr
