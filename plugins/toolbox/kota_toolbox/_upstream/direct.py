"""The one client of a server under `--server`. KOTA may greet the server before that client has finished greeting."""

import asyncio
import contextlib
from collections import deque

from kota_core import JSON, Call

_MOST_KEPT = 1000
# The server may not list its tools until it has its answer, and the client's greeting waits for that list.
_GREETING_SECONDS = 5


class DirectClient:
    def __init__(self) -> None:
        self.log_level: str | None = None
        """The one that it has asked for."""
        self.greeting: Call | None = None
        """Its `initialize`, through which it can be reached once it says that it is ready."""
        self._call: Call | None = None
        self._is_greeted = asyncio.Event()
        self._kept: deque[tuple[str, JSON]] = deque(maxlen=_MOST_KEPT)

    def keep(self, method: str, params: JSON) -> None:
        """A notification that has come too early."""
        if self._call is None:
            self._kept.append((method, params))

    def note_ready(self, call: Call) -> None:
        self._call = call
        self._is_greeted.set()
        while self._kept:
            call.notify(*self._kept.popleft())

    async def until_greeted(self) -> Call | None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._is_greeted.wait(), _GREETING_SECONDS)
        return self._call
