"""A remote MCP server of the handshake era, with an OAuth issuer beside it. A test sets its ways as attributes."""

import base64
import hashlib
import json
import re
import secrets
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt

from support.processes import KOTA, Process, eventually


class RemoteServer:
    """`interfere` gets each MCP request first, and may give a (status, body, headers) in place of the usual answer."""

    def __init__(self, *, guarded=False, tls=None):
        self.guarded, self.interfere = guarded, lambda request: None
        self.sessions, self.requests, self.ran, self.token_requests = set(), [], [], []
        self.codes, self.access, self.refresh = {}, {}, {}
        self.apps, self.scope_of_tool = {}, {}
        self.nonce = None
        """If there is one, the server takes only tokens that are bound by DPoP, and it and its issuer want this."""
        self.provider, self.id_tokens, self.vouched = None, {}, {}
        self.tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("who", "write", "erase")]
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.respond, self._http.handle_error = self._respond, lambda *_: None
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self.issuer = f"http{'s' * bool(tls)}://127.0.0.1:{self._http.server_port}"
        self.url = f"{self.issuer}/mcp"
        self.resource = {"resource": self.url, "authorization_servers": [self.issuer], "scopes_supported": ["read"]}
        self.metadata = {
            "issuer": self.issuer,
            "authorization_endpoint": f"{self.issuer}/authorize",
            "token_endpoint": f"{self.issuer}/token",
            "registration_endpoint": f"{self.issuer}/register",
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["none", "client_secret_post"],
        }

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def sign_in(self, name, account="me"):
        """Be the user of `kota auth NAME --paste`. Gives what KOTA `asked` the issuer for, and what it `said`."""
        with Process([KOTA, "auth", name, "--paste"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as command:
            eventually(lambda: "Then paste" in command.stderr or command.process.poll() is not None, 60)
            asked, pasted = None, ""
            if found := re.search(r"/authorize\?(\S+)", command.stderr):
                asked, code = dict(parse_qsl(found[1])), secrets.token_hex(8)
                self.codes[code] = {**asked, "account": account}
                pasted = f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}\n"
            command.process.communicate(pasted.encode())
            return SimpleNamespace(asked=asked, said=command.stderr, failed=command.process.returncode != 0)

    def consent_of(self, account):
        """Leads from the address of its sign-in page to the one that this person's browser comes back to."""

        def consent(url):
            asked = dict(parse_qsl(urlsplit(url).query))
            self.codes[code := secrets.token_hex(8)] = {**asked, "account": account}
            return f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"

        return consent

    def sent(self, method):
        return [each.message["params"] for each in self.requests if each.message.get("method") == method]

    def _respond(self, verb, path, headers, text):
        if path.startswith("/.well-known/"):
            return 200, self.resource if "protected-resource" in path else self.metadata, {}
        if path == "/register":
            return 201, {**json.loads(text), "client_id": secrets.token_hex(8)}, {}
        if path == "/token":
            key, nonce = _proven(headers, verb, f"{self.issuer}/token")
            if key and nonce != self.nonce:
                return 400, {"error": "use_dpop_nonce"}, {"DPoP-Nonce": self.nonce}
            if headers["Authorization"]:
                return 401, {"error": "invalid_client"}, {}
            return self._issue(dict(parse_qsl(text)), key)
        request = SimpleNamespace(path=path, message=json.loads(text or "{}"), session=headers["Mcp-Session-Id"])
        request.method, request.params = request.message.get("method"), request.message.get("params", {})
        self.requests.append(request)
        scheme, _, token = headers.get("Authorization", "").partition(" ")
        grant, (key, nonce) = self.access.get(token), _proven(headers, verb, self.url, token)
        if self.guarded and (grant is None or scheme != self._scheme or grant.get("key") != key):
            return 401, {}, {"WWW-Authenticate": self._scheme}
        if nonce != self.nonce:
            return 401, {}, {"WWW-Authenticate": 'DPoP error="use_dpop_nonce"', "DPoP-Nonce": self.nonce}
        return (405, {}, {}) if verb != "POST" else self.interfere(request) or self._serve(request, grant or {})

    @property
    def _scheme(self):
        return "DPoP" if self.nonce else "Bearer"

    def _issue(self, form, key):
        self.token_requests.append(form)
        if self.apps.get(form.get("client_id")) != form.get("client_secret"):
            return 401, {"error": "invalid_client"}, {}
        if form["grant_type"] == "client_credentials":
            grant = {"account": form["client_id"], "scope": form.get("scope", "")}
        elif form["grant_type"] == "refresh_token":
            grant = self.refresh.pop(form["refresh_token"], None)
            grant = grant if grant and grant.get("key") == key else None
        elif form["grant_type"].endswith(":token-exchange"):
            if form["subject_token"] not in self.id_tokens:
                return 400, {"error": "invalid_grant"}, {}
            self.vouched[issued := secrets.token_hex(16)] = {**form, "account": self.id_tokens[form["subject_token"]]}
            return (
                200,
                {"access_token": issued, "issued_token_type": form["requested_token_type"], "token_type": "N_A"},
                {},
            )
        elif form["grant_type"].endswith(":jwt-bearer"):
            grant = self.provider.vouched.pop(form["assertion"], None)
            grant = grant if grant and (grant["audience"], grant["resource"]) == (self.issuer, self.url) else None
        elif grant := self.codes.pop(form["code"], None):
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            grant = grant if base64.urlsafe_b64encode(digest).decode().rstrip("=") == grant["code_challenge"] else None
        if grant is None:
            return 400, {"error": "invalid_grant"}, {}
        tokens = {"access_token": secrets.token_hex(16), "refresh_token": secrets.token_hex(16)}
        self.access[tokens["access_token"]] = self.refresh[tokens["refresh_token"]] = {**grant, "key": key}
        if "openid" in grant.get("scope", "").split():
            seconds = 3600 if form["grant_type"] == "refresh_token" else 1  # so that the first must be renewed
            claims = {"jti": secrets.token_hex(8), "exp": int(time.time()) + seconds}
            tokens["id_token"] = jwt.encode(claims, secrets.token_hex(32))
            self.id_tokens[tokens["id_token"]] = grant["account"]
        return 200, {**tokens, "token_type": "DPoP" if key else "Bearer", "expires_in": 3600}, {}

    def _serve(self, request, grant):
        if "id" not in request.message:
            return 202, {}, {}
        if request.method == "initialize":
            self.sessions.add(session := secrets.token_hex(8))
            hello = {"capabilities": {"tools": {}}, "serverInfo": {"name": "remote", "version": "1"}}
            return answer(request, result={**hello, "protocolVersion": "2025-06-18"}, **{"Mcp-Session-Id": session})
        if request.method == "tools/list":
            return answer(request, result={"tools": self.tools})
        if request.method != "tools/call":
            return answer(request, error={"code": -32601, "message": "Method not found"})
        needed = self.scope_of_tool.get(request.params["name"])
        if needed and needed not in grant.get("scope", "").split():
            return 403, {}, {"WWW-Authenticate": f'{self._scheme} error="insufficient_scope", scope="{needed}"'}
        self.ran.append(request.params["name"])
        return answer(
            request, result={"content": [{"type": "text", "text": json.dumps(grant.get("account", "nobody"))}]}
        )


def _proven(headers, verb, url, token=None):
    """The key and the nonce of a request's DPoP proof, which must be valid."""
    if not headers["DPoP"]:
        return None, None
    header = jwt.get_unverified_header(headers["DPoP"])
    claims = jwt.decode(headers["DPoP"], jwt.PyJWK(header["jwk"]), ["ES256"])
    digest = token and base64.urlsafe_b64encode(hashlib.sha256(token.encode()).digest()).decode().rstrip("=")
    assert (header["typ"], claims["htm"], claims["htu"], claims.get("ath")) == ("dpop+jwt", verb, url, digest)
    assert "d" not in header["jwk"]
    return header["jwk"], claims.get("nonce")


def answer(request, status=200, *, result=None, error=None, **headers):
    outcome = {"error": error} if error else {"result": result}
    return status, {"jsonrpc": "2.0", "id": request.message.get("id"), **outcome}, headers


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        status, body, headers = self.server.respond(self.command, urlsplit(self.path).path, self.headers, text)
        data, kind = (
            (body.encode(), "text/plain") if isinstance(body, str) else (json.dumps(body).encode(), "application/json")
        )
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": str(len(data)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_DELETE = do_POST

    def log_message(self, *_):
        pass
