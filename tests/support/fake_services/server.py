"""A loopback JSON API with an OAuth provider, scripted faults, and a check of each exchange."""

import base64
import hashlib
import json
import re
import secrets
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, parse_qsl, unquote, urlencode, urlsplit

HANG, DROP = "hang", "drop"


def route(method, pattern):
    """The method gets the request and the pattern's groups, and returns a body or (status, body[, headers])."""

    def mark(function):
        function.route = (method, re.compile(pattern))
        return function

    return mark


def page(items, cursor, size):
    """A slice, and the cursor after it."""
    start = int(cursor.removeprefix("after-")) if cursor else 0
    end = start + int(size)
    return items[start:end], f"after-{end}" if end < len(items) else None


class FakeService:
    """`faults` are answered before the routes: (status, body[, headers]), HANG or DROP. Use it in `with`.

    `fault_for(request)` may give one for a particular request.
    """

    key = "acme"
    base_path = ""
    rotates = True
    refusal = (401, {"error": {"message": "Invalid credentials"}})

    def __init__(self):
        self.requests, self.faults, self.token_requests, self.token_faults, self.problems = [], [], [], [], []
        self.access_tokens, self.refresh_tokens, self.consents = set(), set(), {}
        self.lifetime, self.withheld_scopes, self.scope = 3600, set(), ""
        self.lock, self._closed = threading.RLock(), threading.Event()
        self._routes = [method for name in dir(type(self)) if hasattr(method := getattr(self, name), "route")]
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.service = self
        self._server.handle_error = lambda *_: None  # a client that gave up
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()
        assert not self.problems, "\n".join(self.problems)

    def app_settings(self):
        return {
            "client_id": "the-app",
            "client_secret": "the-app-secret",
            "redirect_uri": "http://127.0.0.1:0/callback",
            "authorize_url": f"{self.url}/authorize",
            "token_url": f"{self.url}/token",
        }

    def settings(self):
        """The tables of kota.toml that point the bundle here."""
        return {self.key: {"base_url": self.url + self.base_path, **self.app_settings()}}

    def expire(self):
        self.access_tokens.clear()

    def revoke(self):
        self.expire()
        self.refresh_tokens.clear()

    def is_authorized(self, request):
        return request.headers.get("Authorization", "").removeprefix("Bearer ") in self.access_tokens

    def fault_for(self, request):
        return None

    def check(self, request, status, body):
        """Assert that an exchange fits the maker's description."""

    def consent(self, url):
        """What a user's approval does: the address that their browser is sent to."""
        asked = dict(parse_qsl(urlsplit(url).query))
        assert url.startswith(f"{self.url}/authorize?") and asked["response_type"] == "code"
        assert asked["code_challenge_method"] == "S256" and len(asked["state"]) >= 22
        self.consents[code := secrets.token_hex(8)] = self.asked = asked
        return f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"

    def token(self, form):
        if form["client_id"] != "the-app" or form.get("client_secret", "the-app-secret") != "the-app-secret":
            return 401, {"error": "invalid_client"}
        first = form["grant_type"] == "authorization_code"
        if first:
            asked = self.consents.pop(form["code"], {})
            challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
            if (asked.get("code_challenge"), asked.get("redirect_uri")) != (
                challenge.decode()[:-1],
                form["redirect_uri"],
            ):
                return 400, {"error": "invalid_grant"}
            self.scope = " ".join(each for each in asked.get("scope", "").split() if each not in self.withheld_scopes)
        elif form["refresh_token"] not in self.refresh_tokens:
            return 400, {"error": "invalid_grant", "error_description": "Token has been expired or revoked."}
        token = {"access_token": f"access-{secrets.token_hex(8)}", "token_type": "Bearer", "scope": self.scope}
        self.access_tokens.add(token["access_token"])
        if first or self.rotates:
            token["refresh_token"] = f"refresh-{secrets.token_hex(8)}"
            self.refresh_tokens = {token["refresh_token"]}
        return 200, token | {"expires_in": self.lifetime}

    def answer(self, request):
        with self.lock:
            is_token = request.path == "/token"
            (self.token_requests if is_token else self.requests).append(request)
            faults = self.token_faults if is_token else self.faults
            if not faults:
                return self.token(request.form) if is_token else self.fault_for(request) or self._dispatch(request)
            fault = faults.pop(0)
        if fault == HANG:
            self._closed.wait(30)
        return None if fault in (HANG, DROP) else fault

    def _dispatch(self, request):
        if not self.is_authorized(request):
            return self.refusal
        for handler in self._routes:
            method, pattern = handler.route
            if method == request.method and (found := pattern.fullmatch(request.path.removeprefix(self.base_path))):
                outcome = handler(request, *map(unquote, found.groups()))
                outcome = outcome if isinstance(outcome, tuple) else (200, outcome)
                self.check(request, *outcome[:2])
                return outcome
        raise AssertionError(f"no such endpoint: {request.method} {request.path}")


class KeyedService(FakeService):
    """One that takes a key in place of OAuth."""

    key_setting = "api_key"

    def settings(self):
        self.access_tokens.add("key-0123456789")
        return {self.key: {"base_url": self.url + self.base_path, self.key_setting: "key-0123456789"}}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        service, target = self.server.service, urlsplit(self.path)
        text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        kind = self.headers.get("Content-Type", "")
        request = SimpleNamespace(
            method=self.command,
            path=target.path,
            query=dict(parse_qsl(target.query, keep_blank_values=True)),
            lists=parse_qs(target.query),
            headers=self.headers,
            text=text,
            json=json.loads(text) if "json" in kind else None,
            form=dict(parse_qsl(text)) if "urlencoded" in kind else {},
            client=self.client_address,
        )
        try:
            outcome = service.answer(request)
        except Exception:
            service.problems.append(traceback.format_exc())
            outcome = (418, {"error": service.problems[-1][-300:]})
        if outcome is None:
            self.close_connection = True
            return
        status, body, headers = (*outcome, {})[:3]
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    def log_message(self, *_):
        pass
