import json
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from support.packages import PING, install_plugin
from support.processes import KOTA, META, STATELESS, Serving, StdioClient, eventually, fetch, is_running, run_kota
from support.servers import free_port, scripted, write_config

pytestmark = pytest.mark.plugins("memory", "policy", "tokens")


@pytest.fixture(autouse=True)
def _one_server(kota_home, monkeypatch):
    monkeypatch.setenv("KOTA_BRIDGE_LINGER", "0")
    write_config(kota_home, {"up": scripted()})


def shared_state(home):
    (path,) = home.glob("shared/*.json")
    return path, json.loads(path.read_text())


def kill_the_gateway_during_a_call(client, home):
    lost = client.begin("tools/call", name="up__wait", arguments={"seconds": 60})
    client.value("up__facts")
    os.kill(shared_state(home)[1]["pid"], signal.SIGKILL)
    assert "may have run" in lost.result(30)["error"]["message"]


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


def test_three_clients_share_one_gateway_that_ends_after_the_last(kota_home):
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        clients = list(pool.map(stack.enter_context, [StdioClient("--shared") for _ in range(3)]))
        ((server,),) = {tuple(client.value("up__facts")["pids"]) for client in clients}
        path, state = shared_state(kota_home)
        clients[0].close(), clients[1].close()
        assert clients[2].value("up__facts")["pids"] == [server]
    eventually(lambda: not is_running(state["pid"]) and not is_running(server))
    assert not path.exists()


def test_the_shared_gateway_is_no_descendant_of_the_client_that_started_it(kota_home):
    with StdioClient("--shared") as client:
        assert client.tools()
        listing = ["ps", "-o", "ppid=", "-p", str(shared_state(kota_home)[1]["pid"])]
        assert int(subprocess.check_output(listing)) != client.process.pid


def test_the_shared_gateway_needs_a_token_that_only_its_owner_can_read(kota_home):
    with StdioClient("--shared") as client:
        path, state = shared_state(kota_home)
        assert path.stat().st_mode & 0o077 == path.parent.stat().st_mode & 0o077 == 0
        body, headers = '{"jsonrpc":"2.0","id":1,"method":"ping"}', {"Content-Type": "application/json"}
        for token, status in [(None, 401), ("guess", 401), (state["token"], 200)]:
            sent = headers | ({"Authorization": f"Bearer {token}"} if token else {})
            assert fetch(state["url"], "POST", body, sent)[0] == status
        with socket.create_connection(("127.0.0.1", state["lifeline"])) as lifeline:
            lifeline.sendall(b"0" * 32)
            assert lifeline.recv(64) == b""
        assert state["token"] not in json.dumps(client.value("up__facts"))


def test_a_killed_gateway_is_replaced(kota_home, version):
    with StdioClient("--shared", version=version) as client:
        waiting = client.begin("tools/call", name="up__wait", arguments={"seconds": 60})
        eventually(lambda: '"wait"' in json.dumps(client.value("up__facts")["seen"]))
        first = shared_state(kota_home)[1]["pid"]
        os.kill(first, signal.SIGKILL)
        assert "may have run" in waiting.result(30)["error"]["message"]
        eventually(lambda: not is_running(first))  # its sockets close one by one
        assert '"wait"' not in json.dumps(client.value("up__facts")["seen"])
        assert shared_state(kota_home)[1]["pid"] != first


def test_another_program_on_a_dead_gateways_port_gets_no_token(kota_home):
    with StdioClient("--shared"):
        path, state = shared_state(kota_home)
    eventually(lambda: not is_running(state["pid"]))
    heard = []

    def answer_wrongly(listener):
        while True:
            try:
                connection, _ = listener.accept()
            except OSError:
                return
            with connection:
                heard.append(connection.recv(1 << 16))
                connection.sendall(b"0" * 32)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer_wrongly, args=(listener,), daemon=True).start()
        port = listener.getsockname()[1]
        path.write_text(json.dumps({**state, "lifeline": port, "url": f"http://127.0.0.1:{port}/mcp"}))
        with StdioClient("--shared") as client:
            assert client.value("up__facts")["label"] == "up"
    assert set(heard) == {state["knock"].encode()}


def test_a_gateway_that_cannot_start_says_why(kota_home):
    (kota_home / "filter-config.json").write_text("{oops")
    with pytest.raises(AssertionError, match=r"filter-config\.json: line 1"), StdioClient("--shared"):
        pass


def test_install_writes_a_bridge_that_works(tmp_path, kota_home):
    path = tmp_path / "mcp.json"
    run_kota("install", "cursor", "--shared", "--no-warm", "--file", path, env={"HOME": str(tmp_path)})
    entry = json.loads(path.read_text())["mcpServers"]["kota"]
    assert [entry["command"], *entry["args"]] == [KOTA, "stdio", "--shared"]
    with StdioClient(command=[entry["command"], *entry["args"]], env=entry["env"]) as client:
        assert client.value("up__facts")["label"] == "up" and shared_state(kota_home)


def test_a_server_that_is_the_bridge_in_disguise_starts_no_loop(kota_home, tmp_path):
    (wrapper := tmp_path / "wrapper").write_text(f'KOTA_HOME="{kota_home}" exec "{KOTA}" stdio --shared')
    write_config(kota_home, {"loop": {"command": "sh", "args": [str(wrapper)]}})
    with StdioClient("--shared") as client:
        assert "names KOTA itself" in client.error("loop__anything")


def test_after_an_upgrade_the_old_gateway_finishes_its_calls_and_hands_over(kota_home, site):
    with StdioClient("--shared") as old:
        first = old.value("up__facts")["pids"]
        before = shared_state(kota_home)[1]["pid"]
        slow = old.begin("tools/call", name="up__wait", arguments={"seconds": 1, "steps": 8})
        install_plugin(site, "added", PING)
        with StdioClient("--shared") as new:
            assert "added_ping" in new.tools()
            eventually(lambda: "added_ping" in old.tools())
            assert old.value("up__facts")["pids"] == new.value("up__facts")["pids"] != first
            assert not slow.result(30)["result"].get("isError")
            eventually(lambda: not is_running(before))


@pytest.mark.parametrize("url", ["http://127.0.0.1:abc", "http://127.0.0.1:99999/mcp", "http://local host/mcp"])
def test_a_mistyped_address_is_named(url):
    done = run_kota("call", "--connect", url, "memory_list", check=False)
    assert done.returncode == 1 and "--connect: expected a URL" in done.stderr


def test_everything_crosses_to_the_shared_gateway_and_its_successor(kota_home, version):
    answers = {"elicitation/create": lambda _: {"action": "accept", "content": {"name": "Ada"}}}
    with StdioClient("--shared", version=version, answers=answers) as client:
        for _ in range(2):  # the second gateway asks only if it has been told what the client can do
            assert client.value("up__ask")["content"] == {"name": "Ada"}
            waiting = client.begin("tools/call", name="up__wait", arguments={"seconds": 60})
            eventually(lambda: '"wait"' in json.dumps(client.value("up__facts")["seen"]))
            client.cancel(waiting)
            eventually(lambda: "notifications/cancelled" in str(client.value("up__facts")["seen"]))
            kill_the_gateway_during_a_call(client, kota_home)
        assert client.unmatched.empty()


# The gateway reads seldom, so lines that were sent one after another reach it together.
BUSY = """
import asyncio, contextlib, time

@contextlib.asynccontextmanager
async def busy():
    def stall():
        time.sleep(0.02)
        asyncio.get_running_loop().call_later(0.001, stall)

    stall()
    yield

@hookimpl
def kota_register(bundle):
    bundle.add_lifespan(busy)
"""


def test_a_busy_successor_knows_what_the_client_can_do_by_its_first_call(kota_home, site):
    install_plugin(site, "busy", BUSY)
    answers = {"elicitation/create": lambda _: {"action": "accept", "content": {"name": "Ada"}}}
    with StdioClient("--shared", answers=answers) as client:
        for _ in range(4):
            kill_the_gateway_during_a_call(client, kota_home)
            assert client.value("up__ask")["content"] == {"name": "Ada"}


def test_the_shared_gateway_answers_bad_lines_as_a_plain_one_does():
    ping = '{"jsonrpc":"2.0","id":%s,"method":"ping","params":{"text":"%s"}}'
    lines = ["nonsense", "", "[]", '{"id":[1],"method":"ping"}', ping % (7, "x" * (65 << 20)), ping % ('"é"', "")]
    plain, shared = (run_kota("stdio", *flag, stdin="\r\n".join(lines)).stdout for flag in ([], ["--shared"]))
    assert shared == plain and "larger than 64 MiB" in shared and '"id":"é","result"' in shared


def test_the_bridge_to_the_shared_gateway_loads_no_more_than_it_needs():
    program = "import sys, kota_bridge._pump; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "socket" in loaded and not loaded & {"asyncio", "kota_core", "ssl", "subprocess"}


def test_the_shared_bridge_takes_streams_that_do_not_block():
    unblock = (
        "import os, sys; os.set_blocking(0, False); os.set_blocking(1, False); os.execv(sys.argv[1], sys.argv[1:])"
    )
    with StdioClient("--shared", command=(sys.executable, "-c", unblock, KOTA, "stdio")) as client:
        assert len(client.value("up__echo", text="x" * 1_000_000)["text"]) == 1_000_000
