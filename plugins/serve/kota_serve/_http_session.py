"""A handshake-era session on HTTP, with its streams: one for each call, and one for messages that belong to none."""

import asyncio

from kota_core import JSON, Caller, Endpoint, Gateway, Origin
from kota_serve import _pacing as pacing
from kota_serve._asgi import Refusal, Request, ResponseStream
from kota_serve._resumption import KEEP_SECONDS, KeptEvents, ResumableStream
from kota_serve._shares import Shares

_BACKLOG = 32
# How long a question waits for a client whose stream has broken.
_RETURN_SECONDS = 10
# Older clients fail on an event without data.
_PRIMED_SINCE = "2025-11-25"
_OWN_STREAM = "session"


def always_ok(_: JSON) -> int:
    return 200


class HttpSession:
    __slots__ = ("_backlog", "_kept", "_listening", "_shares", "_streams", "connection")

    def __init__(self, gateway: Gateway, endpoint: Endpoint, kept: KeptEvents, shares: Shares) -> None:
        self.connection = gateway.connect(Origin(), endpoint, self._push)
        self._shares = shares
        self._kept = kept
        self._streams: dict[str, ResumableStream] = {}
        self._listening: ResponseStream | None = None
        self._backlog: list[JSON] = []

    @property
    def is_idle(self) -> bool:
        return not self._listening and self.connection.is_idle

    async def answer(self, request: Request, message: JSON, caller: Caller, connection: ResponseStream) -> None:
        stream = self._new_stream(request, connection)
        connection.when_slow = stream.begin if _takes_priming(request) else None
        self._shares.start(self.connection, message, caller, stream, request)
        await self._deliver(stream)

    async def listen(self, request: Request) -> None:
        """Serve a GET: the rest of a call's stream if `Last-Event-ID` is of one, and else the session's own."""
        name, _, number = request.headers.get("last-event-id", "").rpartition("-")
        after = int(number) if number.isdecimal() and len(number) < 19 else None
        connection = ResponseStream(request, streams=True)
        connection.open_now()
        if request.visit:
            request.visit.charge(pacing.OPENING_SECONDS)
            request.visit.end_if_revoked(connection.abandon)
        if not name.startswith("call") or after is None:
            await self._serve_own_stream(request, connection, after if name == _OWN_STREAM else None)
        elif stream := self._streams.get(name):
            stream.resume(connection, after)
            await self._deliver(stream)
        else:
            raise Refusal(410, f"That stream has ended, and its events were kept for {KEEP_SECONDS} s at most.")

    def close(self) -> None:
        self.connection.close()
        if self._listening:
            self._listening.finish(None)

    async def _serve_own_stream(self, request: Request, connection: ResponseStream, after: int | None) -> None:
        if stream := self._streams.get(_OWN_STREAM):
            stream.resume(connection, after)
        else:
            (stream := self._new_stream(request, connection)).begin(_OWN_STREAM)
        self._listening, backlog, self._backlog = connection, self._backlog, []
        for message in backlog:
            stream.send(message)
        try:
            await connection.deliver(always_ok)
        finally:
            if self._listening is connection:
                self._listening = None

    async def _deliver(self, stream: ResumableStream) -> None:
        """In this era, a client that disconnects has not cancelled."""
        connection = stream.connection

        def give_up() -> None:
            if stream.connection is connection:
                stream.is_awaited = False
                self.connection.give_up_asking(stream)

        try:
            if not await connection.deliver(always_ok):
                asyncio.get_running_loop().call_later(_RETURN_SECONDS if stream.name else 0, give_up)
        finally:
            connection.when_slow = None  # or the two would keep each other alive

    def _new_stream(self, request: Request, connection: ResponseStream) -> ResumableStream:
        return ResumableStream(connection, self._kept, self._streams, primes=_takes_priming(request))

    def _push(self, message: JSON) -> bool:
        if self._listening is not None:
            return self._streams[_OWN_STREAM].send(message)
        if "id" not in message and message not in self._backlog:
            self._backlog = [*self._backlog[1 - _BACKLOG :], message]
        return False


def _takes_priming(request: Request) -> bool:
    return str(request.headers.get("mcp-protocol-version", "")) >= _PRIMED_SINCE
