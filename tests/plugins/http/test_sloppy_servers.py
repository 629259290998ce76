"""Remote servers that say things in their own way."""

import pytest
from support.fake_services.remote_server import RemoteServer, answer
from support.processes import STATELESS, StdioClient, run_kota
from support.servers import write_config

pytestmark = pytest.mark.plugins()


@pytest.fixture
def server(kota_home):
    with RemoteServer() as server:
        write_config(kota_home, {"up": {"url": server.url, "headers": {"Authorization": "Bearer made-up"}}})
        yield server


def error(message, code=-32000, **more):
    return {"code": code, "message": message, **more}


FORGOTTEN = {
    "400, no id": lambda _: (400, {"jsonrpc": "2.0", "id": None, "error": error("Not ready")}, {}),
    "400, its id": lambda request: answer(request, 400, error=error("Who are you?")),
    "401": lambda _: (401, "Unauthorized: unknown", {}),
    "404, its id": lambda request: answer(request, 404, error=error("Gone")),
    "422": lambda _: (422, "Unexpected message", {}),
    "200": lambda request: answer(request, error=error("Server not initialized")),
}


def forgetting(server, refuse):
    server.sessions.clear()
    server.interfere = lambda request: refuse(request) if request.session not in (None, *server.sessions) else None


@pytest.mark.parametrize("way", FORGOTTEN)
def test_a_forgotten_session_is_renewed_whatever_the_wording(server, way):
    with StdioClient() as client:
        client.value("up__who")
        forgetting(server, FORGOTTEN[way])
        client.value("up__write")
    assert server.ran == ["who", "write"]


@pytest.mark.parametrize("status", [200, 400, 404, 500])
def test_a_tools_own_failure_about_a_session_is_never_repeated(server, status):
    failure = error("Invalid session: the browser session was not found")
    server.interfere = lambda request: request.method == "tools/call" and answer(request, status, error=failure)
    with StdioClient() as client:
        assert client.error("up__write") == failure["message"]
    assert len(server.sent("tools/call")) == len(server.sent("initialize")) == 1


def test_a_server_that_refuses_new_sessions_too_is_quoted(server):
    with StdioClient() as client:
        client.value("up__who")
        server.interfere = lambda request: request.session and (403, "Your plan has run out", {})
        assert "Your plan has run out" in client.error("up__write")
    assert len(server.sent("initialize")) == 2


def test_the_transport_that_worked_is_tried_first(server, kota_home):
    write_config(kota_home, {"up": {"url": f"{server.issuer}/sse"}})
    for first in (None, "initialize"):
        server.requests.clear()
        run_kota("call", "up__who")
        assert server.requests[0].method == first


def test_after_500_the_session_is_renewed_but_the_call_is_not_repeated(server):
    with StdioClient() as client:
        client.value("up__who")
        forgetting(server, lambda _: (500, "NullPointerException", {}))
        assert "may have run" in client.error("up__write")
        client.value("up__erase")
    assert [each["name"] for each in server.sent("tools/call")] == ["who", "write", "erase"]


def test_a_handshake_that_http_refuses_is_made_plainer_and_remembered(server):
    server.interfere = lambda request: (
        request.params.get("capabilities", {}).get("elicitation") and (400, "Invalid message format", {})
    )
    run_kota("call", "up__who")
    server.requests.clear()
    run_kota("call", "up__who")
    assert [each["capabilities"] for each in server.sent("initialize")] == [{"elicitation": {}, "sampling": {}}]


def test_one_bad_moment_costs_no_capability(server):
    server.interfere = lambda _: len(server.requests) == 1 and (500, "Warming up", {})
    run_kota("call", "up__who")
    assert "extensions" in server.sent("initialize")[-1]["capabilities"]


def test_a_version_that_the_refusal_names_is_used(server, version):
    refusal = error("Unsupported protocol version", -32022, data={"supported": ["2025-03-26"]})
    server.interfere = lambda request: (
        not request.session
        and request.params.get("protocolVersion") != "2025-03-26"
        and answer(request, 400, error=refusal)
    )
    with StdioClient(version=version) as client:
        client.value("up__who")
    assert {each["protocolVersion"] for each in server.sent("initialize")} == {"2025-11-25", "2025-03-26"}


def stateless(request):
    hello = {"supportedVersions": [STATELESS], "capabilities": {"tools": {}}}
    return request.method == "server/discover" and answer(request, result=hello)


def test_a_server_that_has_gone_back_to_the_handshake_is_followed(server):
    server.interfere = stateless
    refusal = error("Unsupported protocol version", -32022, data={"supported": ["2025-11-25"]})
    with StdioClient(version=STATELESS) as client:
        client.value("up__who")
        server.interfere = lambda request: "_meta" in request.params and answer(request, 400, error=refusal)
        client.value("up__write")
    assert server.ran == ["who", "write"]


def test_a_tool_whose_header_cannot_be_made_is_left_out(server):
    server.interfere = stateless
    for tool, header in zip(server.tools, ["Region", "Two Words", ""], strict=True):
        tool["inputSchema"]["properties"] = {"region": {"type": "string", "x-mcp-header": header}}
    with StdioClient(version=STATELESS) as client:
        assert [name for name in client.tools() if name.startswith("up__")] == ["up__who"]
        assert "'write', which is left out" in client.stderr


@pytest.mark.parametrize("second", ["more", "the first again", "an error"])
def test_an_empty_cursor_is_followed_and_may_also_mean_the_end(server, second):
    def page(request):
        if request.method != "tools/list":
            return None
        if "cursor" not in request.params or second == "the first again":
            return answer(request, result={"tools": server.tools[:1], "nextCursor": ""})
        return answer(request, result={"tools": server.tools[1:]}, error=second != "more" and error("Bad", -32602))

    server.interfere = page
    with StdioClient() as client:
        assert sum(name.startswith("up__") for name in client.tools()) == (3 if second == "more" else 1)
        assert "does not end" not in client.stderr
