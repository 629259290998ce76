"""The user's part of a sign-in: the service's page in a browser, and the address that it sends them back to."""

import secrets
import sys
import threading
import webbrowser
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Empty, SimpleQueue
from urllib.parse import parse_qs, urlsplit

from authlib.oauth2.rfc6749.parameters import prepare_grant_uri
from authlib.oauth2.rfc7636 import create_s256_code_challenge

from kota_core import KotaError

_WAIT_SECONDS = 300
_PASTE_PORT = 8085

Answer = dict[str, list[str]]


def ask_consent(page: str, client_id: str, redirect_uri: str, params: Mapping[str, str], paste: bool) -> dict[str, str]:
    """The parameters that redeem the code. It blocks the calling thread, so that Ctrl-C ends it."""
    state, verifier = secrets.token_urlsafe(24), secrets.token_urlsafe(64)
    challenge = {"code_challenge": create_s256_code_challenge(verifier), "code_challenge_method": "S256"}

    def at_port(port: int) -> tuple[str, str]:
        redirect = redirect_uri.replace(":0/", f":{port}/", 1)
        return redirect, prepare_grant_uri(page, client_id, "code", redirect, state=state, **challenge, **params)

    def is_ours(answer: Answer) -> bool:
        return secrets.compare_digest(answer.get("state", [""])[0].encode(), state.encode())

    target = urlsplit(redirect_uri)
    if paste or target.scheme != "http" or target.hostname not in ("127.0.0.1", "localhost"):
        redirect, url = at_port(_PASTE_PORT)
        answer = _read_pasted(url, is_ours)
    else:
        with _Listener(80 if target.port is None else target.port, is_ours) as listener:
            redirect, url = at_port(listener.server_port)
            answer = listener.wait(url)
    if "code" not in answer:
        raise KotaError(f"The service did not sign you in: {answer.get('error', ['no code'])[0][:100]!r}. Try again.")
    return {"code": answer["code"][0], "code_verifier": verifier, "redirect_uri": redirect}


def _read_pasted(url: str, is_ours: Callable[[Answer], bool]) -> Answer:
    print(f"Open this URL in any browser:\n{url}", file=sys.stderr)
    print("Then paste the address that it ends on, even if that page fails to load:", file=sys.stderr, flush=True)
    answer = _query(sys.stdin.readline().strip().strip("\"'<>"))
    if not is_ours(answer):
        raise KotaError("That address lacks this sign-in's state. Start again, and paste the whole of the new address.")
    return answer


def _query(address: str) -> Answer:
    return parse_qs(address.partition("?")[2].partition("#")[0])


class _Listener(ThreadingHTTPServer):
    """Takes the first request that has the state. Others, such as for an icon, do not end the wait."""

    def __init__(self, port: int, is_ours: Callable[[Answer], bool]) -> None:
        self.is_ours = is_ours
        self.unused = threading.Lock()
        self.answers: SimpleQueue[Answer] = SimpleQueue()
        try:
            super().__init__(("127.0.0.1", port), _Page)
        except OSError as error:
            raise KotaError(f"Port {port} cannot be opened ({error.strerror}). Free it, or add --paste.") from None

    def wait(self, url: str) -> Answer:
        print(f"Sign in at this URL. On a machine without a browser, add --paste.\n{url}", file=sys.stderr, flush=True)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        try:
            return self.answers.get(timeout=_WAIT_SECONDS)
        except Empty:
            raise KotaError(f"Nobody signed in within {_WAIT_SECONDS // 60} minutes. Try again.") from None
        finally:
            self.shutdown()


class _Page(BaseHTTPRequestHandler):
    server: _Listener
    timeout = 10

    def do_GET(self) -> None:
        answer = _query(self.path)
        accepted = self.server.is_ours(answer) and self.server.unused.acquire(blocking=False)
        try:
            self.send_response(200 if accepted else 400)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(
                b"Close this page and return to KOTA." if accepted else b"This is not the awaited sign-in."
            )
        finally:
            if accepted:
                self.server.answers.put(answer)

    def log_message(self, format: str, *args: object) -> None:
        """The request's line holds the code."""
