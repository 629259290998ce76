"""With no token, `kota serve` is for the user who runs it, and for nobody who comes by another way."""

import json
import os
import signal
import socket
import subprocess
import sys

import pytest
from support.processes import KOTA, HttpClient, Process, Serving, eventually, fetch, run_kota

PING = '{"jsonrpc": "2.0", "id": 1, "method": "ping"}'
POST = {"Content-Type": "application/json"}
SETTINGS = 'allowed_hosts = ["*.example.com", "!old.example.com"]\n[webhooks.sources.shop]\nsecret = "shop-secret"\n'
SETTINGS += 'scheme = "bearer"\n'
# It connects as another user, whom nothing else in the test's folders need be open to.
AS_NOBODY = """
import encodings.idna, http.client, os, sys
os.setuid(65534)
link = http.client.HTTPConnection(sys.argv[1])
link.request("POST", "/mcp", sys.argv[2], {"Content-Type": "application/json"})
print(link.getresponse().status) if sys.argv[3] == "waits" else link.close()
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells whose a connection is")


def ping(server, **headers):
    return fetch(f"{server.url}/mcp", "POST", PING, POST | {name.replace("_", "-"): v for name, v in headers.items()})[
        0
    ]


@on_linux
def test_another_user_of_the_machine_is_refused():
    if os.geteuid():
        pytest.skip("only root can be another user")
    params = {"name": "memory_set", "arguments": {"key": "planted", "value": "x"}}
    write = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    with Serving() as server:
        other = [sys.executable, "-c", AS_NOBODY, server.url.removeprefix("http://"), write]
        assert subprocess.check_output([*other, "waits"], text=True) == "403\n"
        # A socket that has been closed is listed as root's.
        server.process.send_signal(signal.SIGSTOP)
        subprocess.run([*other, "leaves"], check=True)
        server.process.send_signal(signal.SIGCONT)
        assert server.client().value("memory_list")["keys"] == []
        assert fetch(f"{server.url}/mcp", "POST", write, POST)[0] == 200
        assert server.client().value("memory_list")["keys"]


@on_linux
def test_the_owner_needs_no_token_over_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("there is no IPv6 here")
    with Process([KOTA, "serve", "--host", "::1", "--port", "0"]) as server:
        eventually(lambda: "/mcp" in server.stderr)
        assert "memory_set" in HttpClient(server.stderr.split()[-1]).greet().tools()


@on_linux
def test_a_tunnel_reaches_only_the_routes_that_verify_their_callers(kota_home):
    (kota_home / "kota.toml").write_text(SETTINGS)
    tunnel = {"Host": "hooks.example.com"}
    with Serving() as server:
        assert ping(server) == ping(server, Host="localhost:1", Origin="http://localhost:6274") == 200
        assert ping(server, **tunnel) == 403
        assert {fetch(server.url + path, headers=tunnel)[0] for path in ("/status", "/metrics", "/api/tasks/x")} == {
            403
        }
        # A tunnel may rewrite the Host, and a page under its name may be open in the owner's browser.
        assert ping(server, X_Forwarded_For="203.0.113.9") == ping(server, Forwarded="for=203.0.113.9") == 403
        assert ping(server, Origin="https://anyone.example.com") == 403
        signed = {**POST, "Authorization": "Bearer shop-secret"}
        assert fetch(f"{server.url}/webhooks/shop/paid", "POST", "{}", signed | tunnel)[0] == 200
        assert fetch(f"{server.url}/webhooks/shop/paid", "POST", "{}", signed | {"Host": "old.example.com"})[0] == 403
        token = run_kota("token", "create", "phone", "--owner").stdout.strip()
        assert ping(server, Authorization=f"Bearer {token}", **tunnel) == 200


def test_where_the_system_cannot_tell_users_apart_a_token_is_made_and_kept(kota_home, site):
    site.mkdir()
    (site / "sitecustomize.py").write_text("import socket\nsocket.AF_NETLINK = socket.AF_UNSPEC\n")
    (kota_home / ".env").write_bytes(b"# mine\r\nCOLOUR=green")
    (kota_home / ".env").chmod(0o644)
    with Serving() as server, Serving() as second:
        before, _, token = (kota_home / ".env").read_bytes().decode().partition("\r\nMCP_AUTH_TOKEN=")
        assert before == "# mine\r\nCOLOUR=green"
        assert (kota_home / ".env").stat().st_mode & 0o077 == 0
        assert str(kota_home / ".env") in server.stderr
        assert token.strip() not in server.stderr
        for each in (server, second):
            assert (ping(each), ping(each, Authorization=f"Bearer {token.strip()}")) == (401, 200)
        run_kota("call", "--connect", server.url, "memory_list")
