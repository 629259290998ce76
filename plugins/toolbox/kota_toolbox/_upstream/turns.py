"""Keeping the sessions that share a server apart.

On stdio, a handshake-era server does not say which call a question belongs to. So calls that may ask one take turns,
and every other call runs at once.
"""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import AsyncIterator

from attrs import Factory, define

from kota_core import Call, Connection, LinkError

MOST_CALLS_PER_SESSION = 128
_WAIT_SECONDS = 30
# A tool that asks at all mostly does so first.
_FIRST_CALL_SECONDS = 1
_MOST_NAMES = 10_000


@define(eq=False)
class _Turn:
    call: Call
    name: str
    began: float = Factory(time.monotonic)


class Turns:
    def __init__(self) -> None:
        self._asks: dict[str, bool] = {}
        """By name: True once a call has asked, False while only calls without a question have ended."""
        self._running: list[_Turn] = []
        self._calls: Counter[Connection] = Counter()

    @contextlib.asynccontextmanager
    async def taken(self, call: Call, name: str, *, must_tell_apart: bool) -> AsyncIterator[None]:
        """Raises `LinkError` if the call cannot have its turn."""
        if self._calls[call.connection] >= MOST_CALLS_PER_SESSION:
            problem = f"is shared, and has {MOST_CALLS_PER_SESSION} calls of this session. This one was not run."
            raise LinkError(problem, delivered=False)
        self._calls[call.connection] += 1
        try:
            deadline = time.monotonic() + _WAIT_SECONDS
            while must_tell_apart and any(self._blocks(turn, call, name) for turn in self._running):
                if time.monotonic() > deadline:
                    problem = "is shared, and waits for an answer in another session. This call was not run."
                    raise LinkError(problem, delivered=False)
                await asyncio.sleep(0.005)
            self._running.append(turn := _Turn(call, name))
            try:
                yield
                if len(self._asks) < _MOST_NAMES:
                    self._asks.setdefault(name, False)
            finally:
                self._running.remove(turn)
        finally:
            self._calls -= Counter([call.connection])

    def note_question(self, call: Call | None) -> None:
        """Without a call, it may have come from any."""
        self._asks |= {turn.name: True for turn in self._running if call in (None, turn.call)}

    def _blocks(self, turn: _Turn, call: Call, name: str) -> bool:
        if turn.call.connection is call.connection:
            return False
        if name not in self._asks:
            return turn.name == name and time.monotonic() < turn.began + _FIRST_CALL_SECONDS
        return self._asks[name] and self._asks.get(turn.name, False)
