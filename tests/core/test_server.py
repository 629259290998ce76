import contextlib
import http.client
import json
import socket
import subprocess

import pytest
from support.packages import PING, install_plugin
from support.processes import (
    KOTA,
    META,
    STATELESS,
    HttpClient,
    Serving,
    StdioClient,
    eventually,
    fetch,
    run_kota,
)

BUSY = '''
import asyncio, os, subprocess, threading
print("at import")
stopped = []

def shout():
    """Write to stdout in every way."""
    print("from print", flush=True)
    os.write(1, b"from the descriptor\\n")
    subprocess.run(["sh", "-c", "echo from a child; cat"])

def block():
    """Never return."""
    threading.Event().wait()

def count(call: Call):
    """Report progress from a thread."""
    for step in (1, 2):
        call.progress(step, 2)

async def interview(call: Call):
    """Ask twice."""
    return [await call.elicit(question, {"type": "object", "properties": {}}) for question in ("one", "two")]

async def hang(call: Call, seconds: float = 600):
    """Wait."""
    call.progress(1)
    try:
        await asyncio.sleep(seconds)
    except asyncio.CancelledError:
        stopped.append(1)
        raise

@hookimpl
def kota_register(bundle):
    for function in (shout, block, count, interview, hang):
        bundle.add_tool(function)
    bundle.add_tool(lambda: len(stopped), name="stopped")
    bundle.add_route("/busy/{who}", lambda request: HttpResponse.json([request.params, request.caller.name]))
    bundle.add_route("/open", lambda request: HttpResponse.json(request.json()), methods=["POST"], public=True)
'''
POST = {"Content-Type": "application/json"}
PING_REQUEST = '{"jsonrpc": "2.0", "id": 1, "method": "ping"}'
FORMS = {"elicitation/create": lambda params: {"action": "accept", "content": {"to": params["message"]}}}


@pytest.fixture(autouse=True)
def _plugins(site):
    install_plugin(site, "busy", BUSY)
    install_plugin(site, "other", PING)


@pytest.fixture(params=["stdio", "http"])
def client(request, version):
    with contextlib.ExitStack() as stack:
        if request.param == "stdio":
            yield stack.enter_context(StdioClient(version=version, answers=FORMS))
        else:
            yield stack.enter_context(Serving()).client(version=version, answers=FORMS)


def test_progress_questions_cancellation_and_list_changes_work_everywhere(client):
    client.result("tools/call", name="busy_count", _meta={"progressToken": "mine"})
    assert client.notifications("notifications/progress") == [
        {"progressToken": "mine", "progress": step, "total": 2} for step in (1, 2)
    ]
    assert client.value("busy_interview") == {"result": [{"to": "one"}, {"to": "two"}]}

    hanging = client.begin("tools/call", name="busy_hang", _meta={"progressToken": "hang"})
    eventually(lambda: len(client.notifications("notifications/progress")) == 3)
    client.cancel(hanging)
    eventually(lambda: client.value("busy_stopped") == {"result": 1})

    assert client.listen().hello["capabilities"]["tools"] == {"listChanged": True}
    client.value("toolkit_disable_bundle", bundle="other")
    eventually(lambda: client.notifications("notifications/tools/list_changed"))


@pytest.mark.fresh
@pytest.mark.parametrize("resident", ["1", "0"])
def test_stray_output_does_not_corrupt_stdio(kota_home, resident):
    with StdioClient(env={"KOTA_RESIDENT": resident}) as client:
        client.value("busy_shout")
        assert client.value("other_ping") == {"result": "pong"}
        eventually(lambda: "at import" in client.stderr and "from print" in client.stderr)
        of_the_process = (kota_home / "logs/resident.log").read_text() if resident == "1" else client.stderr
        assert "the descriptor" in of_the_process
        assert "from a child" in of_the_process


@pytest.mark.fresh
def test_a_hundred_blocked_calls_stall_neither_other_bundles_nor_the_exit():
    with StdioClient() as client:
        blocked = [client.begin("tools/call", name="busy_block") for _ in range(100)]
        assert client.value("other_ping") == {"result": "pong"} and client.tools()
        assert not any(call.done() for call in blocked)
        client.process.stdin.close()
        assert client.process.wait(20) == 0


def test_overload_is_refused_and_spares_other_bundles():
    with StdioClient() as client:
        calls = [client.begin("tools/call", name="busy_hang") for _ in range(513)]
        refused = eventually(lambda: [call for call in calls if call.done()])
        assert "overloaded" in refused[0].result()["result"]["content"][0]["text"]
        assert client.value("other_ping") == {"result": "pong"}


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (b"{nope", -32700),
        (b"[]", -32600),
        (b'{"jsonrpc": "2.0", "id": {}, "method": "ping"}', -32600),
        (b'{"jsonrpc": "2.0", "id": "x", "method": "ping", "params": 3}', -32602),
        (b'{"jsonrpc": "2.0", "id": "x", "method": "tools/call", "params": {"name": 3}}', -32602),
        (b'{"jsonrpc": "2.0", "id": "x", "method": "nothing"}', -32601),
        (b"[" * 100_000, -32700),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_malformed_line_gets_an_error_and_the_session_goes_on(line, code):
    with StdioClient() as client:
        client.write(line + b"\n")
        assert client.unmatched.get(timeout=20)["error"]["code"] == code
        assert client.result("ping") == {}


def test_stdio_works_on_plain_files(tmp_path):
    (tmp_path / "in").write_text(PING_REQUEST)
    with (tmp_path / "in").open() as source, (tmp_path / "out").open("w") as sink:
        subprocess.run([KOTA, "stdio"], stdin=source, stdout=sink, check=True, timeout=30)
    assert json.loads((tmp_path / "out").read_text()) == {"jsonrpc": "2.0", "id": 1, "result": {}}


def test_a_parked_call_resumes_once_and_only_as_itself():
    with StdioClient(version=STATELESS, answers=FORMS) as client:
        asked = client.begin("tools/call", name="busy_interview").result(20)["result"]
        retry = {"requestState": asked["requestState"], "inputResponses": {}}
        assert (
            "another request" in client.begin("tools/call", name="other_ping", **retry).result(20)["error"]["message"]
        )
        again = client.begin("tools/call", name="busy_interview", **retry).result(20)["result"]
        assert again["inputRequests"] == asked["inputRequests"]
        assert "used up" in client.begin("tools/call", name="busy_interview", **retry).result(20)["error"]["message"]


def test_host_origin_and_token_are_checked(kota_home):
    (kota_home / "kota.toml").write_text('allowed_hosts = ["kota.example"]')
    good = {**POST, "Authorization": "Bearer a-long-token"}
    cases = [
        ({}, 200),
        ({"Host": "kota.example:443", "Origin": "https://kota.example"}, 200),
        ({"Origin": "http://localhost:6274"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "localhost.rebound.example"}, 403),
        ({"Host": "127.0.0.1@rebound.example"}, 403),
        ({"Origin": "https://page.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Authorization": "Bearer a-long-toke"}, 401),
        ({"Authorization": "Bearer é"}, 401),
        ({"Authorization": ""}, 401),
        ({"Content-Type": "text/plain"}, 415),
        ({"Mcp-Session-Id": "gone"}, 404),
    ]
    with Serving(env={"MCP_AUTH_TOKEN": "a-long-token"}) as server:
        assert [(h, fetch(f"{server.url}/mcp", "POST", PING_REQUEST, good | h)[0]) for h, _ in cases] == cases
        assert json.loads(fetch(f"{server.url}/health")[2]).keys() == {"status", "uptime"}
        assert fetch(f"{server.url}/busy/me")[0] == 401
        assert json.loads(fetch(f"{server.url}/busy/me", headers=good)[2]) == [{"who": "me"}, "owner"]
        assert [fetch(f"{server.url}/open", "POST", body)[0] for body in ("[1]", "[")] == [200, 400]


def test_a_public_bind_needs_a_token():
    done = run_kota("serve", "--host", "0.0.0.0", "--port", "0", check=False)
    assert done.returncode == 1 and "MCP_AUTH_TOKEN" in done.stderr


def test_a_busy_port_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = run_kota("serve", env={"PORT": str(taken.getsockname()[1])}, check=False)
    assert done.returncode == 1 and "--port" in done.stderr


def test_oversize_and_deep_requests_are_refused(kota_home):
    (kota_home / "kota.toml").write_text("max_request_bytes = 300_000")
    deep = PING_REQUEST[:-1] + ', "params": {"a": %s}}'
    with Serving() as server:
        url = f"{server.url}/mcp"
        # Only the header is sent, so the refusal cannot have waited for the body.
        assert fetch(url, "POST", None, {**POST, "Content-Length": str(10**10)})[0] == 413
        assert fetch(url, "POST", iter([b" " * 100_000] * 4), POST)[0] == 413
        statuses = [fetch(url, "POST", deep % ("[" * depth + "]" * depth), POST)[0] for depth in (100, 200, 100_000)]
        assert statuses == [200, 400, 400]


def test_stateless_headers_must_agree_with_the_body():
    meta = {f"{META}protocolVersion": STATELESS, f"{META}clientCapabilities": {}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "other_ping", "_meta": meta}}
    good = {**POST, "MCP-Protocol-Version": STATELESS, "Mcp-Method": "tools/call", "Mcp-Name": "other_ping"}
    with Serving() as server:
        for change, status in [
            ({"Mcp-Name": "=?base64?b3RoZXJfcGluZw==?="}, 200),
            ({"Mcp-Name": "busy_shout"}, 400),
            ({"Mcp-Method": "tools/list"}, 400),
            ({"MCP-Protocol-Version": "2025-11-25"}, 400),
        ]:
            assert fetch(f"{server.url}/mcp", "POST", json.dumps(body), good | change)[0] == status


@pytest.mark.fresh
def test_sigterm_lets_calls_drain(kota_home):
    (kota_home / "kota.toml").write_text("drain_timeout = 30")
    with Serving() as server:
        client = HttpClient(server.url, STATELESS).listen()
        running = client.begin("tools/call", name="busy_hang", arguments={"seconds": 1}, _meta={"progressToken": 1})
        eventually(lambda: client.notifications("notifications/progress"))
        server.process.terminate()
        assert "result" in running.result(20) and server.process.wait(20) == 0


@pytest.mark.parametrize("seconds", [0.5, 60])
def test_a_call_that_arrives_during_the_shutdown_is_answered(kota_home, seconds):
    (kota_home / "kota.toml").write_text("drain_timeout = 4")
    params = {"name": "busy_hang", "arguments": {"seconds": seconds}}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()
    with Serving() as server, contextlib.closing(http.client.HTTPConnection(server.url[7:], timeout=20)) as late:
        late.request("POST", "/mcp", body[:-1], {"Content-Type": "application/json", "Content-Length": len(body)})
        client = HttpClient(server.url, STATELESS)
        listening = client.begin("subscriptions/listen", notifications={"toolsListChanged": True})
        eventually(lambda: client.notifications("notifications/subscriptions/acknowledged"))
        server.process.terminate()
        listening.result(20)  # all that was in flight has been ended
        late.send(body[-1:])
        answer = json.loads(late.getresponse().read())
        if seconds < 4:
            assert not answer["result"].get("isError")
        else:
            assert answer["error"]["message"] == "KOTA stopped before the call finished."
        assert server.process.wait(20) == 0 and "Traceback" not in server.stderr


def test_the_protocols_facts_are_the_sdks():
    import mcp_types
    from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS

    with StdioClient(version=STATELESS) as client:
        assert client.hello["supportedVersions"] == list(MODERN_PROTOCOL_VERSIONS)
        refusal = client.request("tools/list", _meta={mcp_types.PROTOCOL_VERSION_META_KEY: "2099-01-01"})["error"]
        assert refusal["code"] == mcp_types.UNSUPPORTED_PROTOCOL_VERSION
        for asked in HANDSHAKE_PROTOCOL_VERSIONS:
            assert client.result("initialize", protocolVersion=asked)["protocolVersion"] == asked
