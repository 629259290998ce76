"""Remote servers made with the official SDKs, over Streamable HTTP and the older SSE transport."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.processes import HANDSHAKE, STATELESS, Serving, StdioClient, eventually, run_kota
from support.servers import HERE, Listening, free_port, node_server, sdk_server, write_config

pytestmark = pytest.mark.plugins()

PATHS = {"streamable-http": "/mcp", "sse": "/sse"}


def named(name):
    return {"elicitation/create": lambda _: {"action": "accept", "content": {"name": name}}}


def text(result):
    return result["content"][0]["text"]


@pytest.fixture(scope="module", params=PATHS)
def url(request):
    with sdk_server(request.param) as server:
        yield server.url + PATHS[request.param]


def test_calls_headers_cancellation_and_large_results(kota_home, url, version):
    entry = {"url": url, "headers": {"X-Team": "${TEAM}"}, "maxMessageBytes": 21 << 20}
    write_config(kota_home, {"up": entry})
    with StdioClient(version=version, env={"TEAM": "blue"}) as client:
        facts = client.value("up__facts")
        assert facts["headers"]["x-team"] == "blue" and facts["version"] == (HANDSHAKE if "sse" in url else version)
        assert text(client.call("up__locate", region="São Paulo")) == "São Paulo"
        assert len(text(client.call("up__bulk", size=20 << 20))) == 20 << 20

        slow = client.begin("tools/call", name="up__wait", arguments={"seconds": 60}, _meta={"progressToken": "p"})
        eventually(lambda: client.notifications("notifications/progress"))
        assert "maxMessageBytes" in client.error("up__bulk", size=22 << 20) and not slow.done()
        client.cancel(slow)
        eventually(lambda: client.value("up__facts")["cancelled"] > facts["cancelled"])


def test_a_list_change_arrives(kota_home, version):
    with sdk_server("streamable-http") as server:
        write_config(kota_home, {"up": {"url": f"{server.url}/mcp"}})
        with StdioClient(version=version) as client:
            client.listen().call("up__grow")
            eventually(lambda: "up__grown" in client.tools())


def test_concurrent_questions_each_find_their_client(kota_home):
    with sdk_server("streamable-http") as server:
        write_config(kota_home, {"up": {"url": f"{server.url}/mcp", "era": "handshake"}})
        with Serving() as gateway, ThreadPoolExecutor(4) as pool:
            clients = [gateway.client(version=[HANDSHAKE, STATELESS][n % 2], answers=named(str(n))) for n in range(4)]
            assert list(pool.map(lambda client: text(client.call("up__ask", seconds=0.3)), clients)) == list("0123")


def test_a_local_server_of_both_eras_stays_one_process(kota_home):
    write_config(kota_home, {"up": {"command": sys.executable, "args": [str(HERE / "sdk_server.py"), "stdio"]}})
    with Serving() as gateway:
        first, second = (gateway.client(version=era).value("up__facts") for era in (STATELESS, HANDSHAKE))
    assert first == second and first["version"] == STATELESS


@pytest.mark.parametrize("transport", [*PATHS, pytest.param("typescript", marks=pytest.mark.slow)])
def test_a_restarted_server_gets_a_new_session_unnoticed(kota_home, transport):
    port = free_port()

    def start():
        if transport != "typescript":
            return sdk_server(transport, port)
        entry = node_server("everything", "streamableHttp")
        return Listening([entry["command"], *entry["args"]], port, {"PORT": str(port)})

    write_config(kota_home, {"up": {"url": f"http://127.0.0.1:{port}{PATHS.get(transport, '/mcp')}"}})
    tool = "up__get-sum" if transport == "typescript" else "up__add"
    with StdioClient() as client:
        for _ in range(2):
            with start() as server:
                assert "3" in text(client.call(tool, a=1, b=2))
                server.process.kill()
        assert "The server up" in client.error(tool, a=1, b=2)


def test_a_call_that_may_have_run_fails_and_is_not_repeated(kota_home, version):
    with sdk_server("streamable-http") as server:
        write_config(kota_home, {"up": {"url": f"{server.url}/mcp"}})
        with StdioClient(version=version) as client:
            slow = client.begin("tools/call", name="up__wait", arguments={"seconds": 60}, _meta={"progressToken": 1})
            eventually(lambda: client.notifications("notifications/progress"))
            server.process.kill()
            assert "may have run" in text(slow.result(30)["result"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "cannot be reached at 127.0.0.1:"),
        ({"headers": {"X-Key": "one\r\nHost: two"}}, "headers.X-Key: a header is one line"),
        ({"url": "ftp://127.0.0.1"}, "url: expected one that begins with http"),
    ],
)
def test_errors_name_the_cause_and_no_secret(kota_home, options, message):
    write_config(kota_home, {"up": {"url": f"http://127.0.0.1:{free_port()}/mcp?key=in-the-url", **options}})
    done = run_kota("call", "up__add", check=False)
    assert message in done.stderr and "in-the-url" not in done.stderr


def test_the_older_transport_stays_off_for_whoever_had_disabled_its_plugin(kota_home, url):
    (kota_home / "context.json").write_text('{"disabled_bundles": ["sse"]}')
    write_config(kota_home, {"up": {"url": url}})
    assert (run_kota("call", "up__facts", check=False).returncode == 0) == url.endswith("/mcp")


@pytest.mark.parametrize("url", ["sse"], indirect=True)
def test_the_older_transport_comes_back_without_a_restart(kota_home, url):
    (kota_home / "context.json").write_text('{"disabled_bundles": ["sse"]}')
    write_config(kota_home, {"up": {"url": url, "type": "sse"}})
    with StdioClient() as client:
        assert "no enabled connector" in client.error("up__facts")
        run_kota("enable", "sse")
        eventually(lambda: "up__facts" in client.tools() and not client.call("up__facts").get("isError"))
