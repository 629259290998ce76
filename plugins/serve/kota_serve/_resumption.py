"""Event streams that outlive their connection: a client sends `Last-Event-ID`, and gets what it missed."""

import asyncio
import itertools
import time
from collections import deque

from kota_core import JSON, encode_json
from kota_core.transport import write_response
from kota_serve._asgi import ResponseStream, event_of

KEEP_SECONDS = 120
_MOST_KEPT_BYTES = 16 << 20
_BYTES_OF_BOOKKEEPING = 200
_RETRY = b"retry: 1000\n"


class KeptEvents:
    """Bounds what one caller's streams together keep. The oldest event goes first."""

    def __init__(self) -> None:
        self.names = itertools.count(1)
        self._kept: deque[tuple[float, int, ResumableStream]] = deque()
        self._size = 0
        self._timer: asyncio.TimerHandle | None = None

    def add(self, stream: "ResumableStream", event: bytes) -> None:
        self._kept.append((time.monotonic() + KEEP_SECONDS, size := len(event) + _BYTES_OF_BOOKKEEPING, stream))
        self._size += size
        self._drop_old()

    def _drop_old(self) -> None:
        now = time.monotonic()
        while self._kept and (self._size > _MOST_KEPT_BYTES or self._kept[0][0] <= now):
            _, size, stream = self._kept.popleft()
            self._size -= size
            stream.drop_oldest()
        if self._kept and self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(KEEP_SECONDS / 4, self._on_timer)

    def _on_timer(self) -> None:
        self._timer = None
        self._drop_old()


class ResumableStream:
    """A `Reply`. One that is answered at once is plain JSON, and neither takes a name nor keeps anything."""

    __slots__ = ("_count", "_events", "_finished", "_kept", "_named", "_primes", "connection", "is_awaited", "name")

    def __init__(
        self, connection: ResponseStream, kept: KeptEvents, named: "dict[str, ResumableStream]", *, primes: bool
    ) -> None:
        """`named` has the session's streams. `primes` is whether its client takes an event without data."""
        self.connection = connection
        self.name = ""
        self.is_awaited = True
        """False once its client has stayed away too long to be asked anything."""
        self._kept = kept
        self._named = named
        self._primes = primes
        self._count = 0
        self._finished = False

    def begin(self, name: str = "") -> None:
        """Give the client an id to come back with, before there is anything to say."""
        if self.name or self._finished or not self.connection.streams:
            return
        self.name = name or f"call{next(self._kept.names)}"
        self._named[self.name] = self
        self._events: deque[bytes] = deque()
        if self._primes:
            self.connection.write(b"id: %s-0\n%sdata:\n\n" % (self.name.encode(), _RETRY))

    def send(self, message: JSON) -> bool:
        if self.connection.is_gone:
            if not self.name or self._finished or not self.is_awaited:
                return False
        elif not self.connection.takes(message):
            return False
        self.begin()
        self._record(encode_json(message))
        return True

    def finish(self, response: JSON | None) -> None:
        if self._finished:
            return
        self._finished = True
        if not self.name:
            self.connection.finish(response)
            return
        if response is not None:
            self._record(write_response(response))
        self.connection.finish(None)
        self._forget_if_spent()

    def resume(self, connection: ResponseStream, after: int | None) -> None:
        """Go on over another connection, with the events that follow the one of this number."""
        self.connection.finish(None)
        self.connection, self.is_awaited = connection, True
        missed = 0 if after is None else self._count - after
        for event in itertools.islice(self._events, max(len(self._events) - missed, 0), None):
            connection.write(event)
        if self._finished:
            connection.finish(None)

    def drop_oldest(self) -> None:
        self._events.popleft()
        self._forget_if_spent()

    def _record(self, data: bytes) -> None:
        self._count += 1
        self._events.append(event := b"id: %s-%d\n%s" % (self.name.encode(), self._count, event_of(data)))
        self.connection.write(event)
        self._kept.add(self, event)

    def _forget_if_spent(self) -> None:
        if self._finished and not self._events:
            self._named.pop(self.name, None)
