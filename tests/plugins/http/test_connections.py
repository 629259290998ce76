"""What lies between KOTA and a remote server: proxies, redirects, cookies, compression and kept connections."""

import base64
import contextlib
import gzip
import json
import os
import select
import socket
import socketserver
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from support.processes import StdioClient, run_kota
from support.servers import free_port, write_config

from kota_core import http_client_options
from kota_http._proxies import proxy_for

pytestmark = pytest.mark.plugins()


@pytest.fixture(autouse=True)
def _no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


class Handler(BaseHTTPRequestHandler):
    """An MCP server, which also takes the requests that are meant for an HTTP proxy."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        self.server.seen.append(SimpleNamespace(target=self.path, headers=self.headers, port=self.client_address[1]))
        method, status, headers = message.get("method"), 200, {"Content-Type": "application/json"}
        hello = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "s"}}
        results = {"initialize": hello, "tools/list": {"tools": [{"name": "hi", "inputSchema": {"type": "object"}}]}}
        results["tools/call"] = {"content": [{"type": "text", "text": "hello"}]}
        outcome = {"result": results[method]} if method in results else {"error": {"code": -32601, "message": "No"}}
        if method == "tools/call":
            self.server.together.wait(20)
        if self.path in self.server.moved:
            status, headers, outcome = 307, {"Location": self.server.moved[self.path]}, None
        elif "id" not in message:
            status = 202 if self.command == "POST" else 405
        body = gzip.compress(json.dumps(outcome and {"jsonrpc": "2.0", "id": message.get("id"), **outcome}).encode())
        self.send_response(status)
        headers |= {"Content-Encoding": "gzip", "Content-Length": len(body), "Set-Cookie": "node=a/b=; Path=/"}
        for name, value in headers.items():
            self.send_header(name, value)
        self.send_header("Set-Cookie", 'zone="eu west"; Path=/')
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST

    def do_CONNECT(self):
        self.send_error(407)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextlib.contextmanager
def running(server):
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    with server:
        yield server
        server.shutdown()


@pytest.fixture
def server():
    with running(Server(("127.0.0.1", 0), Handler)) as server:
        server.seen, server.moved, server.together = [], {}, threading.Barrier(1)
        server.address = f"127.0.0.1:{server.server_port}"
        yield server


def basic(pair):
    return f"Basic {base64.b64encode(pair.encode()).decode()}"


def test_a_url_arrives_as_spelled_with_its_login_and_cookies_come_back(server, kota_home):
    target = "/a%2Fb/%7Eme?sig=x%3D%2F+y&redirect=a%3Ab"
    write_config(kota_home, {"up": {"url": f"http://ada:p%40ss@{server.address}{target}"}})
    assert run_kota("call", "up__hi").stdout.strip() == "hello"
    assert {(each.target, each.headers["Authorization"]) for each in server.seen} == {(target, basic("ada:p@ss"))}
    assert server.seen[-1].headers["Cookie"] == 'node=a/b=; zone="eu west"'


def test_a_redirect_is_followed_within_the_origin_alone(server, kota_home):
    server.moved = {"/old": "new?a=%2F", "/away": f"http://localhost:{server.server_port}/elsewhere"}
    write_config(kota_home, {name: {"url": f"http://{server.address}/{name}"} for name in ("old", "away")})
    assert run_kota("call", "old__hi").stdout.strip() == "hello"
    assert "redirects elsewhere (HTTP 307)" in run_kota("call", "away__hi", check=False).stderr
    assert {each.target for each in server.seen} == {"/old", "/new?a=%2F", "/away"}


def test_many_calls_at_once_reuse_their_connections(server, kota_home):
    write_config(kota_home, {"up": {"url": f"http://{server.address}/mcp"}})
    with StdioClient() as client, ThreadPoolExecutor(40) as pool:
        client.call("up__hi")
        server.together = threading.Barrier(40)
        assert not any(each.get("isError") for each in pool.map(lambda _: client.call("up__hi"), range(200)))
    assert 40 <= len({each.port for each in server.seen}) < 100


def test_an_http_proxy_is_used_with_its_password_and_a_refusal_is_named(server, kota_home):
    write_config(kota_home, {name: {"url": f"{name}://mcp.invalid/mcp"} for name in ("http", "https")})
    env = {"ALL_PROXY": f"http://me:proxy-password@{server.address}"}
    assert run_kota("call", "http__hi", env=env).stdout.strip() == "hello"
    asked = {(each.target, each.headers["Proxy-Authorization"]) for each in server.seen}
    assert asked == {("http://mcp.invalid/mcp", basic("me:proxy-password"))}
    said = run_kota("call", "https__hi", env=env, check=False).stderr
    assert "cannot be reached at mcp.invalid: the proxy answered HTTP 407" in said and "proxy-password" not in said


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_proxy_that_is_down_is_named(kota_home, scheme):
    write_config(kota_home, {"up": {"url": "http://mcp.invalid/mcp"}})
    env = {"ALL_PROXY": f"{scheme}://me:proxy-password@127.0.0.1:{free_port()}"}
    said = run_kota("call", "up__hi", env=env, check=False).stderr
    assert "the proxy could not be used" in said and "proxy-password" not in said


@pytest.mark.parametrize("address", ["http://me:proxy-password@127.0.0.1:port", "socks://me:proxy-password@127.0.0.1"])
def test_a_mistyped_proxy_is_named(kota_home, address):
    write_config(kota_home, {"up": {"url": "http://mcp.invalid/mcp"}})
    said = run_kota("call", "up__hi", env={"ALL_PROXY": address}, check=False).stderr
    assert "ALL_PROXY" in said and "http://HOST:PORT" in said and "proxy-password" not in said


def test_a_socks_proxy_looks_the_name_up(server, kota_home):
    names = set()

    class Socks(socketserver.BaseRequestHandler):
        def handle(self):
            near = self.request
            near.recv(64), near.sendall(b"\5\0")
            names.add(near.recv(512)[5:-2])
            near.sendall(b"\5\0\0\1" + bytes(6))
            with socket.create_connection(server.server_address) as far:
                while data := (source := select.select([near, far], [], [])[0][0]).recv(1 << 16):
                    (far if source is near else near).sendall(data)

    write_config(kota_home, {"up": {"url": "http://mcp.invalid/mcp"}})
    with running(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks)) as proxy:
        env = {"ALL_PROXY": f"socks5h://127.0.0.1:{proxy.server_address[1]}"}
        assert run_kota("call", "up__hi", env=env).stdout.strip() == "hello"
    assert names == {b"mcp.invalid"}


@pytest.mark.parametrize(
    ("exempt", "host", "is_proxied"),
    [
        ("", "a.example.com", True),
        ("", "localhost:81", False),
        ("", "[::1]", False),
        ("other, *", "a.example.com", False),
        ("Example.com", "a.example.com", False),
        (".example.com", "a.example.com", False),
        ("*.example.com", "a.example.com", False),
        ("example.com", "anexample.com", True),
        ("example.com:443", "example.com", False),
        ("example.com:8443", "example.com", True),
        ("https://example.com", "example.com", False),
        ("http://example.com", "example.com", True),
        ("192.0.2.0/24", "192.0.2.7", False),
        ("192.0.2.0/30", "192.0.2.7", True),
        ("[2001:db8::1]", "[2001:db8::1]:81", False),
    ],
)
def test_no_proxy_is_read_as_other_programs_read_it(exempt, host, is_proxied):
    environ = {"HTTPS_PROXY": "proxy.invalid:3128", "NO_PROXY": exempt}
    assert proxy_for(f"https://{host}/mcp", environ) == ("http://proxy.invalid:3128" if is_proxied else None)


def test_a_proxy_is_that_of_the_servers_client_and_lower_case_wins(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "of-the-process.invalid")
    assert proxy_for("https://example.com", {"https_proxy": "a.invalid", "HTTPS_PROXY": "b"}) == "http://a.invalid"
    assert proxy_for("https://example.com", {"https_proxy": "", "HTTPS_PROXY": "b", "NO_PROXY": "other"}) is None


def test_the_systems_proxy_comes_with_its_exceptions(monkeypatch):
    settings = {"exclude_simple": True, "exceptions": ["*.corp.invalid"]}
    is_exempt = partial(urllib.request._proxy_bypass_macosx_sysconf, proxy_settings=settings)  # noqa: SLF001
    monkeypatch.setattr(urllib.request, "getproxies_macosx_sysconf", lambda: {"https": "p.invalid"}, raising=False)
    monkeypatch.setattr(urllib.request, "proxy_bypass_macosx_sysconf", is_exempt, raising=False)
    proxies = [proxy_for(f"https://{host}", {}) for host in ("wiki", "a.corp.invalid", "example.com")]
    assert proxies == [None, None, "http://p.invalid"]
    monkeypatch.setattr(urllib.request, "proxy_bypass", is_exempt)
    direct = http_client_options({}, "https://wiki/api", "https://example.com")["mounts"]
    assert ("all://wiki" in direct, "all://example.com" in direct) == (True, False)
