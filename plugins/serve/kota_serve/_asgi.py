"""The little of ASGI that the gateway needs."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping, MutableMapping
from typing import Any, Protocol, TypeAlias
from urllib.parse import parse_qsl

from kota_core import JSON, encode_json
from kota_core.transport import LISTEN_FLAGS, write_response

Scope: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[MutableMapping[str, Any]]]
Send: TypeAlias = Callable[[MutableMapping[str, Any]], Awaitable[None]]
Headers: TypeAlias = Iterable[tuple[bytes, bytes]]

ARRIVED = "kota.arrived"
"""In a scope: the whole request is there, so reading it needs no deadline."""
FROM_OWN_USER = "kota.from_own_user"
"""In a scope: the connection comes from this machine, and from the user who runs the gateway."""
JSON_TYPE = (b"content-type", b"application/json")
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),
]
_KEEP_ALIVE_SECONDS = 15
_SLOW_SECONDS = 1
# Most calls are over sooner, and never pay for the task that watches the connection.
_WATCH_AFTER_SECONDS = 0.05
_BODY_SECONDS = 60
_SLOWEST_BYTES_A_SECOND = 32 << 10
_MOST_QUEUED_BYTES = 4 << 20


class Refusal(Exception):
    """Ends a request with an HTTP error."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers or {}


class Visit(Protocol):
    """What a request of a caller other than the owner is held to."""

    def charge(self, seconds: float) -> None: ...
    async def take_turn(self, seconds: float) -> None: ...
    def end_if_revoked(self, end: Callable[[], None]) -> None: ...
    def leave(self) -> None: ...


class Request:
    __slots__ = ("headers", "receive", "scope", "send", "size", "visit")

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope = scope
        self.receive = receive
        self.send = send
        self.visit: Visit | None = None
        self.size = 0
        """Of the body, as far as it has been read."""
        self.headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        if len(self.headers) < len(scope["headers"]):
            # Joined as HTTP defines, so that a repeated header matches nothing that one copy would.
            self.headers = {}
            for name, value in ((name.decode("latin-1"), value.decode("latin-1")) for name, value in scope["headers"]):
                self.headers[name] = f"{self.headers[name]}, {value}" if name in self.headers else value

    @property
    def query(self) -> dict[str, str]:
        return parse_query(self.scope["query_string"])

    @property
    def declared_size(self) -> int:
        return int(self.headers.get("content-length", 0))

    async def body(self, limit: int) -> bytes:
        if self.declared_size > limit:
            raise _too_large(limit)
        if ARRIVED in self.scope:
            self.size = len(whole := (await self.receive()).get("body", b""))
            if self.size > limit:
                raise _too_large(limit)
            return bytes(whole)
        chunks, began = [], asyncio.get_running_loop().time()
        try:
            async with asyncio.timeout(_BODY_SECONDS) as deadline:
                while True:
                    event = await self.receive()
                    chunks.append(event.get("body", b""))
                    self.size += len(chunks[-1])
                    if self.size > limit:
                        raise _too_large(limit)
                    if not event.get("more_body"):
                        break
                    deadline.reschedule(began + _BODY_SECONDS + self.size / _SLOWEST_BYTES_A_SECOND)
        except TimeoutError:
            raise Refusal(408, "The request body stopped arriving.", {"connection": "close"}) from None
        if event["type"] == "http.disconnect":
            raise Refusal(400, "The request body is incomplete.")
        return b"".join(chunks)

    async def respond(self, status: int, body: bytes = b"", headers: Headers = ()) -> None:
        length = (b"content-length", b"%d" % len(body))
        await self.send({"type": "http.response.start", "status": status, "headers": [length, *headers]})
        await self.send({"type": "http.response.body", "body": body})


def parse_query(text: bytes) -> dict[str, str]:
    return dict(parse_qsl(text.decode("utf-8", "replace")))


def _too_large(limit: int) -> Refusal:
    return Refusal(413, f"The request is larger than {limit} bytes. max_request_bytes in kota.toml sets the limit.")


def encode_headers(headers: Mapping[str, str]) -> list[tuple[bytes, bytes]]:
    return [(name.lower().encode("latin-1"), value.encode("latin-1")) for name, value in headers.items()]


def event_of(data: bytes) -> bytes:
    return b"event: message\ndata: %s\n\n" % data


class ResponseStream:
    """The answer to one HTTP request: plain JSON if the response comes first, and server-sent events otherwise."""

    __slots__ = (
        "_events",
        "_finished",
        "_overflow",
        "_queued",
        "_request",
        "_response",
        "_timer",
        "_wake",
        "_watcher",
        "is_gone",
        "streams",
        "when_slow",
    )

    def __init__(self, request: Request, *, streams: bool) -> None:
        self.streams = streams
        self.when_slow: Callable[[], None] | None = None
        """Called once the response has taken a second."""
        self._request = request
        self._overflow: tuple[str, ...] = ()
        self._events: deque[bytes] = deque()
        self._queued = 0
        self._response: JSON | None = None
        self._finished = self.is_gone = False
        self._wake: asyncio.Future[None] | None = None
        self._watcher: asyncio.Task[None] | None = None

    def send(self, message: JSON) -> bool:
        if is_taken := self.takes(message):
            self.write(event_of(encode_json(message)))
        return is_taken

    def takes(self, message: JSON) -> bool:
        """A client that has fallen behind is sent only that a list has changed, and that once."""
        if self._finished or not self.streams:
            return False
        if self._queued > _MOST_QUEUED_BYTES:
            if message["method"] not in LISTEN_FLAGS or message["method"] in self._overflow:
                return False
            self._overflow += (message["method"],)
        return True

    def write(self, event: bytes) -> None:
        if not self._finished:
            self._events.append(event)
            self._queued += len(event)
            self._rouse()

    def finish(self, response: JSON | None) -> None:
        if not self._finished:
            self._response, self._finished = response, True
            self._rouse()

    async def deliver(self, status_of: Callable[[JSON], int], headers: Headers = ()) -> bool:
        """Write everything out as it comes. False if the client left first."""
        self._timer = asyncio.get_running_loop().call_later(_WATCH_AFTER_SECONDS, self._start_watching)
        try:
            await self._wait()
            if self._response is not None and not self._events:
                body = write_response(self._response)
                await self._request.respond(status_of(self._response), body, [JSON_TYPE, *headers])
            else:
                await self._stream(headers)
        finally:
            self._timer.cancel()
            # Whatever still refers to this stream must not keep a large result alive.
            self._finished, self._response = True, None
            if self._watcher:
                self._watcher.cancel()
        return not self.is_gone

    def open_now(self) -> None:
        """Send the headers of an event stream without waiting for an event."""
        self.write(b": open\n\n")

    async def _stream(self, headers: Headers) -> None:
        send = self._request.send
        await send({"type": "http.response.start", "status": 200, "headers": [*_STREAM_HEADERS, *headers]})
        while self._events or not self._finished:
            await self._wait()
            data, self._queued, self._overflow = b"".join(self._events), 0, ()
            self._events.clear()
            await send({"type": "http.response.body", "body": data, "more_body": True})
        last = event_of(write_response(self._response)) if self._response else b""
        await send({"type": "http.response.body", "body": last})

    async def _wait(self) -> None:
        if not self._events and not self._finished:
            self._wake = asyncio.get_running_loop().create_future()
            await self._wake

    def _rouse(self) -> None:
        if self._wake and not self._wake.done():
            self._wake.set_result(None)

    def abandon(self) -> None:
        """End it as if the client had left."""
        self.is_gone = not self._finished
        self.finish(None)

    def _start_watching(self) -> None:
        self._watcher = asyncio.create_task(self._watch())
        self._timer = asyncio.get_running_loop().call_later(_SLOW_SECONDS, self._keep_alive, True)

    async def _watch(self) -> None:
        while (await self._request.receive())["type"] != "http.disconnect":
            pass
        self.abandon()

    def _keep_alive(self, is_first: bool = False) -> None:
        if is_first and self.when_slow:
            self.when_slow()
        elif not is_first and self.streams and not self._events:
            self.write(b": keep-alive\n\n")
        self._timer = asyncio.get_running_loop().call_later(_KEEP_ALIVE_SECONDS, self._keep_alive)
