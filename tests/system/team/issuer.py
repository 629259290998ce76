"""An authorization server's public side: its metadata (RFC 8414), its keys (RFC 7517), and a page that signs in."""

import base64
import contextlib
import hashlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

RESOURCE = "https://kota.example/mcp"


@contextlib.contextmanager
def serving(handler, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True) if tls else server.socket
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Issuer:
    def __init__(self):
        self.keys = {}
        self.browsers_claims = {}
        """Of whoever signs in on its page."""
        self.rotate()

    def rotate(self):
        self.key_id = f"key-{len(self.keys)}"
        self.keys[self.key_id] = ec.generate_private_key(ec.SECP256R1())

    def token(self, key=None, algorithm="ES256", **changes):
        claims = {"iss": self.url, "aud": RESOURCE, "sub": "u1", "exp": time.time() + 3600, "scope": "kota:use"}
        claims = {name: value for name, value in (claims | changes).items() if value is not None}
        key = None if algorithm == "none" else key or self.keys[self.key_id]
        return jwt.encode(claims, key, algorithm, headers={"kid": self.key_id})

    def settings(self):
        return f"""
[oidc]
issuer = "{self.url}"
resource = "{RESOURCE}"
scopes."kota:use" = {{allow = ["up__echo"]}}
scopes."kota:admin" = {{admin = true}}
scopes."kota:nothing" = {{allow = []}}
"""

    def settings_for_users(self):
        return self.settings() + 'scopes."kota:all" = {}\nusers = true\nclient_id = "console"\n'

    @contextlib.contextmanager
    def running(self, tls=None):
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
                digest = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode()
                is_proven = digest.rstrip("=") == form["code"] and form["resource"] == RESOURCE
                self.reply({"access_token": issuer.token(**issuer.browsers_claims)} if is_proven else None)

            def do_GET(self):
                if self.path.startswith("/authorize?"):
                    asked = dict(parse_qsl(self.path.partition("?")[2]))
                    answer = urlencode({"code": asked["code_challenge"], "state": asked["state"]})
                    self.send_response(302)
                    self.send_header("Location", f"{asked['redirect_uri']}?{answer}")
                    self.end_headers()
                    return
                public = jwt.algorithms.ECAlgorithm.to_jwk
                keys = [{**public(key.public_key(), as_dict=True), "kid": kid} for kid, key in issuer.keys.items()]
                metadata = {"issuer": issuer.url, "jwks_uri": f"{issuer.url}/keys"}
                metadata |= {
                    "authorization_endpoint": f"{issuer.url}/authorize",
                    "token_endpoint": f"{issuer.url}/token",
                }
                self.reply(
                    {"/.well-known/oauth-authorization-server": metadata, "/keys": {"keys": keys}}.get(self.path)
                )

            def reply(self, body):
                self.send_response(200 if body else 404)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

            def log_message(self, *_):
                pass

        with serving(Handler, tls) as self.url:
            yield self
