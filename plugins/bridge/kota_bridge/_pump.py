"""`kota stdio --shared`, once it has joined: lines pass unchanged between the standard streams and the lifeline.

One of these runs for each client, so it is a program of its own that loads neither KOTA's core nor an event loop. It
reads the messages only to know what is lost with a gateway, and what to tell the next one.
"""

import contextlib
import json
import os
import signal
import socket
import sys
import threading
from typing import Any, NoReturn

from kota_bridge._shared import RETIRING, WITH_MESSAGES, Shared, Unreachable

# The gateway refuses a longer line, so it passes in pieces, unread.
_MOST_LINE_BYTES = (64 << 20) + 1
# For `echo … | kota stdio`, which closes stdin before the answer is ready.
_LAST_ANSWERS_SECONDS = 3
_HANDSHAKE_SECONDS = 30
_LASTING = ("initialize", "logging/setLevel", "resources/subscribe", "resources/unsubscribe")
_REPLAYED = "kota-bridge-replay-"
_INTERNAL_ERROR = -32603

Message = dict[str, Any]


class _Link:
    """The lifeline to one gateway."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.requests: dict[Any, Message | None] = {}
        """The client's open ones by id, and the message if a later gateway must hear it too."""
        self.questions: set[str] = set()
        self.replayed: set[str] = set()
        """The ids of the replayed requests that it has answered."""
        self.takes_requests = True

    def write(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # its reader finds that out too
            self.connection.sendall(data)


class Pump:
    def __init__(self, shared: Shared, query: dict[str, str], build: str | None) -> None:
        self._shared, self._greeting, self._build = shared, greeting(query), build
        self._links: list[_Link] = []
        """The last is the current one. A gateway that has been replaced still answers what it was asked."""
        self._lasting: dict[tuple[str, str], Message] = {}
        self._books = threading.Condition(threading.Lock())
        self._writing = threading.Lock()
        self._output = open(1, "wb", closefd=False)  # noqa: SIM115

    def run(self, lifeline: socket.socket | None) -> NoReturn:
        """Relay until stdin closes, or a signal comes."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: os._exit(0))
        if sys.platform != "win32":  # a client may hand over streams that do not wait, which would read as ended
            for descriptor in (0, 1):
                os.set_blocking(descriptor, True)
        if lifeline:
            self._adopt(lifeline)
        with contextlib.suppress(OSError), open(0, "rb", 1 << 16, closefd=False) as lines:
            while line := lines.readline(_MOST_LINE_BYTES):
                if len(line) < _MOST_LINE_BYTES or line.endswith(b"\n"):
                    self._take(line if line.endswith(b"\n") else line + b"\n")
                    continue
                link = self._current(None)
                while line:
                    if link:
                        link.write(line)
                    line = b"" if line.endswith(b"\n") else lines.readline(1 << 20)
        with self._books:
            self._books.wait_for(lambda: not any(link.requests for link in self._links), _LAST_ANSWERS_SECONDS)
        self._writing.acquire(timeout=_LAST_ANSWERS_SECONDS)
        os._exit(0)

    def _take(self, line: bytes) -> None:
        message = _read(line)
        method, own_id = message.get("method"), _id_in(message, "id")
        if isinstance(method, str) and own_id is not None:
            while link := self._current(own_id):
                with self._books:
                    if not link.takes_requests:
                        continue
                    link.requests.setdefault(own_id, message if method in _LASTING else None)
                link.write(line)
                break
            return
        cancelled = _id_in(message.get("params"), "requestId") if method == "notifications/cancelled" else None
        with self._books:
            if cancelled is not None:
                links = [link for link in self._links if link.requests.pop(cancelled, False) is not False]
            elif method is None and ("result" in message or "error" in message):
                links = [link for link in self._links if own_id in link.questions]
                for link in links:
                    link.questions.discard(own_id)
            elif isinstance(method, str) and "id" not in message:
                links = self._links[-1:]  # a notification belongs to its session, and means nothing to a later one
            else:
                links = None
        for link in filter(None, [self._current(None)] if links is None else links):  # a gateway words the refusal
            link.write(line)

    def _current(self, request_id: Any) -> _Link | None:
        """The link that takes requests. If there can be none, this request is answered with the reason."""
        for link in self._links[-1:]:
            if link.takes_requests:
                return link
        try:
            link = self._adopt(self._shared.join(self._greeting, self._build).lifeline)
        except Unreachable as error:
            print(f"kota: The gateway {error}", file=sys.stderr)
            self._fail(request_id, f"The gateway {error}")
            return None
        lasting = list(self._lasting.values())
        for number, message in enumerate(lasting):
            link.write(_line({**message, "id": (replay_id := f"{_REPLAYED}{number}")}))
            if message["method"] == "initialize":
                # A call that came sooner would be served as that of a client who can be asked nothing.
                if not self._await_replay(link, replay_id):
                    self._fail(request_id, "The gateway ended as it started. The call did not run.")
                    return None
                link.write(_line({"method": "notifications/initialized"}))
        for kind in ("tools", "prompts", "resources") if lasting else ():
            self._emit(_line({"method": f"notifications/{kind}/list_changed"}))
        return link

    def _await_replay(self, link: _Link, replay_id: str) -> bool:
        """False if the gateway has ended. A slow one has taken the request in by the time that the wait is over."""
        with self._books:
            self._books.wait_for(lambda: replay_id in link.replayed or link not in self._links, _HANDSHAKE_SECONDS)
            return link in self._links

    def _adopt(self, lifeline: socket.socket) -> _Link:
        self._build = None  # or two installations would replace each other's gateway for ever
        with self._books:
            self._links.append(link := _Link(lifeline))
        threading.Thread(target=self._follow, args=(link,), daemon=True).start()
        return link

    def _follow(self, link: _Link) -> None:
        with contextlib.suppress(OSError), link.connection.makefile("rb", 1 << 16) as lines:
            while (line := lines.readline()).endswith(b"\n"):
                if line == RETIRING:
                    link.takes_requests = False
                    continue
                message = _read(line)
                with self._writing:  # held first, so that the end of stdin waits for an answer that is booked
                    if self._book(link, message):
                        self._write(line)
        with self._books:
            link.takes_requests = False
            requests, questions = list(link.requests), list(link.questions)
        for asked in questions:
            params = {"requestId": asked, "reason": "The gateway has gone."}
            self._emit(_line({"method": "notifications/cancelled", "params": params}))
        for own_id in requests:
            self._fail(own_id, "The gateway ended before it answered. The call may have run.")
        with self._books:
            self._links.remove(link)
            self._books.notify()
        link.connection.close()

    def _book(self, link: _Link, message: Message) -> bool:
        """Note what a gateway says. False if the client is not to hear it."""
        own_id, method = _id_in(message, "id"), message.get("method")
        with self._books:
            if method == "notifications/cancelled":
                link.questions.discard(_id_in(message.get("params"), "requestId"))
            elif method and own_id is not None:
                link.questions.add(own_id)
            elif not method and own_id not in link.requests:
                if str(own_id).startswith(_REPLAYED):
                    link.replayed.add(own_id)
                    self._books.notify()
                    return False
            elif not method:
                if (request := link.requests.pop(own_id)) and "result" in message:
                    self._remember(request)
                self._books.notify()
        return True

    def _remember(self, request: Message) -> None:
        uri = str((request.get("params") or {}).get("uri"))
        if request["method"] == "resources/unsubscribe":
            self._lasting.pop(("resources/subscribe", uri), None)
        else:
            self._lasting[request["method"], uri] = request

    def _fail(self, request_id: Any, problem: str) -> None:
        self._emit(_line({"id": request_id, "error": {"code": _INTERNAL_ERROR, "message": problem}}))

    def _emit(self, line: bytes) -> None:
        with self._writing:
            self._write(line)

    def _write(self, line: bytes) -> None:
        # Blocking here is the back pressure: while the client does not read, neither does the bridge.
        try:
            self._output.write(line)
            self._output.flush()
        except OSError:
            os._exit(0)


def greeting(query: dict[str, str]) -> bytes:
    return WITH_MESSAGES + json.dumps(query).encode() + b"\n"


def _read(line: bytes) -> Message:
    try:
        message = json.loads(line.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return {}
    return message if isinstance(message, dict) else {}


def _id_in(holder: object, key: str) -> Any:
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if type(value) in (int, str) else None


def _line(message: Message) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"


if __name__ == "__main__":
    place, asked, descriptor = json.loads(sys.argv[1])
    inherited = socket.socket(fileno=descriptor)
    inherited.set_inheritable(False)
    Pump(Shared(*place), asked, None).run(inherited)
