"""What a kept home points at: a remote MCP server with its issuer, two services, a program and Redis."""

import contextlib
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from support.databases import postgresql
from support.servers import HERE, Listening, free_port, need

# A sign-in is stored under its server's URL, so the port can never change.
PORT = 18461
URL = f"http://127.0.0.1:{PORT}"
ACCESS, REFRESH, RIZE_KEY = "made-up-access-token", "made-up-refresh-token", "made-up-rize-key"
VARIABLES = {"TEST_PYTHON": sys.executable, "TEST_UPSTREAM": str(HERE / "upstream.py")}
USER = "/home/user"

_DOCUMENTS = {
    "/.well-known/oauth-protected-resource/mcp": {"resource": f"{URL}/mcp", "authorization_servers": [URL]},
    "/.well-known/oauth-authorization-server": {
        "issuer": URL,
        "authorization_endpoint": f"{URL}/authorize",
        "token_endpoint": f"{URL}/token",
        "registration_endpoint": f"{URL}/register",
        "response_types_supported": ["code"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none"],
    },
}
_SERVICES = {
    ("/spotify/me/player", ACCESS): {"is_playing": True},
    ("/rize", RIZE_KEY): {"data": {"currentUser": {"name": "Me"}}},
}
_RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "docs", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "whoami", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "signed in"}]},
}


def _answer(target, token, text):
    path, fields = target.path, dict(parse_qsl(target.query or text))
    if found := _DOCUMENTS.get(path) or _SERVICES.get((path, token)):
        return 200, found, {}
    if path == "/register":
        return 201, json.loads(text) | {"client_id": "registered"}, {}
    if path == "/authorize":
        return 302, {}, {"Location": f"{fields['redirect_uri']}?{urlencode({'code': 'ok', 'state': fields['state']})}"}
    if path == "/token":
        if fields.get("code") != "ok" and fields.get("refresh_token") != REFRESH:
            return 400, {"error": "invalid_grant"}, {}
        lifetime = 1 if "code" in fields else 3600  # so that a kept sign-in always has to be renewed
        return (
            200,
            {"access_token": ACCESS, "refresh_token": REFRESH, "token_type": "Bearer", "expires_in": lifetime},
            {},
        )
    if path.startswith("/.well-known"):
        return 404, {}, {}
    if token != ACCESS:
        metadata = f"{URL}/.well-known/oauth-protected-resource/mcp"
        return 401, {}, {"WWW-Authenticate": f'Bearer resource_metadata="{metadata}"'}
    if "id" not in (message := json.loads(text or "{}")):
        return 202 if message else 405, {}, {}
    result = _RESULTS.get(message["method"])
    outcome = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
    return 200, {"jsonrpc": "2.0", "id": message["id"], **outcome}, {}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        status, body, headers = _answer(urlsplit(self.path), token, text)
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def remote_side():
    with ThreadingHTTPServer(("127.0.0.1", PORT), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


@contextlib.contextmanager
def replica_variables():
    """The variables of a replica, on an empty PostgreSQL database and Redis."""
    port = free_port()
    with Listening([need("redis-server"), "--port", port, "--bind", "127.0.0.1", "--save", ""], port):
        yield {"KOTA_DATABASE_URL": postgresql().new_database(), "KOTA_REDIS_URL": f"redis://127.0.0.1:{port}/0"}
