"""No caller can use up what another needs."""

import contextlib
import json
import socket
import threading
from urllib.parse import urlsplit

import pytest
from support.processes import STATELESS, HttpClient, Serving, eventually, fetch
from support.servers import scripted, write_config
from system.team.access_table import POST, new_token

from kota_core import Call, Caller, hookimpl
from kota_serve import _connections as connections
from kota_serve import _session_table as session_table

HEAD = b"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
PING = b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}'


def connect(url, data=b""):
    link = socket.create_connection(("127.0.0.1", urlsplit(url).port), 20)
    link.sendall(data)
    return link


def read_to_the_end(link):
    data = b""
    with link, contextlib.suppress(ConnectionError):
        while chunk := link.recv(1 << 20):
            data += chunk
    return data


def test_a_flood_of_sessions_evicts_only_its_own(kota, monkeypatch):
    monkeypatch.setattr(session_table, "MOST_SESSIONS", 8)
    calm, greedy = new_token("calm"), new_token("greedy", "--allow", "nothing")
    url = kota("tokens").serve()
    first = HttpClient(url, token=calm).greet()
    flood = [HttpClient(url, token=greedy).greet().listen() for _ in range(7)]
    second = HttpClient(url, token=calm).greet()  # though every other session is busy
    flood += [HttpClient(url, token=greedy) for _ in range(5)]
    assert all("busy sessions" in str(each.request("initialize")) for each in flood[7:])
    assert first.result("ping") == second.result("ping") == {} and "ended" in str(flood[0].request("ping"))


def test_a_token_has_its_own_share_of_streams_and_calls(kota_home):
    (kota_home / "kota.toml").write_text("max_requests_per_caller = 3")
    write_config(kota_home, {"up": scripted()})
    calm, greedy = new_token("calm"), new_token("greedy")
    with Serving() as server:
        flooders = [server.client(token=greedy, version=STATELESS).listen() for _ in range(3)]
        assert "3 streams open" in str(flooders[0].request("subscriptions/listen", notifications={}))
        waiting = [flooders[0].begin("tools/call", name="up__wait", arguments={"seconds": 60}) for _ in range(3)]
        other = server.client(token=calm, version=STATELESS).listen()
        eventually(lambda: json.dumps(other.value("up__facts")["seen"]).count('"wait"') == 3)
        assert "3 requests in flight" in flooders[0].error("up__echo")
        flooders[0].cancel(waiting[0])
        eventually(lambda: "result" in flooders[0].request("tools/call", name="up__echo"))


def test_a_token_cannot_keep_many_large_requests_in_memory(kota_home):
    (kota_home / "kota.toml").write_text("max_request_bytes = 10_000")
    write_config(kota_home, {"up": scripted()})
    token, large = new_token("greedy"), "x" * 9000
    with Serving() as server:
        client = server.client(token=token)
        waiting = [client.begin("tools/call", name="up__wait", arguments={"seconds": 60, "x": large}) for _ in range(4)]
        eventually(lambda: json.dumps(client.value("up__facts")["seen"]).count('"wait"') == 4)
        assert "too large together" in client.error("up__echo", x=large)
        client.cancel(waiting[0])
        eventually(lambda: "result" in client.request("tools/call", name="up__echo", arguments={"x": large}))


def test_a_caller_leaves_threads_for_others_and_a_thread_can_see_that_it_is_cancelled(kota):
    running, tick = [], threading.Event()

    class Plugin:
        @hookimpl
        def kota_register(self, bundle):
            def spin(call: Call, once: bool = False) -> None:
                running.append(call)
                while not once and not call.is_cancelled:
                    tick.wait(0.01)
                running.remove(call)

            bundle.add_tool(spin, description="Spin.")

    greedy = new_token("greedy")
    gateway = kota("tokens", plugins={"p": Plugin()})
    client = HttpClient(gateway.serve(), token=greedy).greet()
    calls = [client.begin("tools/call", name="p_spin") for _ in range(20)]
    eventually(lambda: len(running) == 8)
    params = {"name": "p_spin", "arguments": {"once": True}}
    assert not gateway.request("tools/call", params, caller=Caller("calm", lambda _: True)).get("isError")
    for call in calls:
        client.cancel(call)
    eventually(lambda: not running)


@pytest.mark.parametrize("data", [b"", HEAD[:30], HEAD % len(PING) + PING + HEAD[:30], HEAD % 9], ids=range(4))
def test_a_connection_that_brings_no_whole_request_is_closed(kota, monkeypatch, data):
    for name in ("FIRST_REQUEST_SECONDS", "NEXT_REQUEST_SECONDS", "_SWEEP_SECONDS"):
        monkeypatch.setattr(connections, name, 0.1)
    monkeypatch.setattr("kota_serve._asgi._BODY_SECONDS", 0.1)
    said = read_to_the_end(connect(kota("toolkit").serve(), data))
    assert said.count(b"HTTP/1.1") == data.count(b"\r\n\r\n")


def test_a_connection_that_takes_no_answer_is_closed(kota, kota_home, monkeypatch):
    for name in ("UNREAD_SECONDS", "_SWEEP_SECONDS"):
        monkeypatch.setattr(connections, name, 0.1)
    write_config(kota_home, {"up": scripted()})
    params = {"name": "up__bulk", "arguments": {"size": 30_000_000}}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()
    link = connect(kota("stdio", "toolbox").serve(), HEAD % len(body) + body)
    assert link.recv(12) == b"HTTP/1.1 200"
    with pytest.raises(ConnectionError):
        eventually(lambda: not link.send(b"\r\n"))
    link.close()


def test_silent_connections_make_room_and_endless_headers_are_refused(kota, monkeypatch):
    monkeypatch.setattr(connections, "MOST_CONNECTIONS", 5)
    url = kota("toolkit").serve()
    with connect(url, HEAD % len(PING) + PING) as kept, contextlib.ExitStack() as stack:
        assert b"200" in kept.recv(1000)
        silent = [stack.enter_context(connect(url)) for _ in range(10)]
        assert fetch(f"{url}/health")[0] == 200 and read_to_the_end(silent[0]) == b""
        kept.sendall(HEAD % len(PING) + PING)
        assert kept.recv(1000)
    with pytest.raises(ConnectionError), connect(url, b"GET / HTTP/1.1\r\n") as link:
        for _ in range(1000):
            link.sendall(b"X: %s\r\n" % (b"x" * 60_000))


def test_a_body_of_too_many_values_is_refused_and_a_long_text_is_not(kota_home):
    write_config(kota_home, {"up": scripted()})
    with Serving() as server:
        status, _, said = fetch(f"{server.url}/mcp", "POST", b"[" + b"[]," * 300_000 + b"1]", POST)
        assert status == 413 and b"max_request_values" in said
        assert server.client().value("up__echo", text='[",' * 600_000)["text"].count(",") == 600_000


def test_a_session_keeps_little_of_what_its_client_said_of_itself(kota):
    def who(call: Call) -> dict:
        """Name the client."""
        return dict(call.client_info)

    plugin = type("Plugin", (), {"kota_register": hookimpl(lambda _, bundle: bundle.add_tool(who))})()
    url, large = kota(plugins={"own": plugin}).serve(), "x" * 100_000
    hello = {"protocolVersion": "2025-11-25", "clientInfo": {"name": "painter", "icons": [{"src": large}]}}
    refused = HttpClient(url).request("initialize", capabilities={"experimental": {large: {}}}, **hello)
    assert "params.capabilities" in refused["error"]["message"]
    (client := HttpClient(url)).result("initialize", capabilities={}, **hello)
    assert client.value("own_who") == {"name": "painter"}


@pytest.mark.parametrize("ballast", ["x" * 300_000, [[]] * 6000], ids=["bytes", "values"])
def test_a_token_cannot_hold_memory_with_its_streams(kota, ballast):
    token = new_token("greedy", "--allow", "nothing")
    client = HttpClient(kota("tokens").serve(), token=token, version=STATELESS)
    assert "takes up to" in str(client.request("subscriptions/listen", notifications={}, ballast=ballast))
