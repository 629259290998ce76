"""Slowing down a caller who costs the gateway much, so that the others do not feel it.

What is dear is charged in seconds. A caller may run a few seconds ahead; beyond that, its requests wait for their turn.
"""

import asyncio
import time

from kota_serve._asgi import Refusal

OPENING_SECONDS = 0.02
"""For a session or a stream."""
REFUSAL_SECONDS = 0.05
SECONDS_PER_BYTE = 1 / (8 << 20)
PARSING_FACTOR = 50
"""Parsing holds up every other request, so one caller may have it for a fiftieth of the time."""
_CREDIT_SECONDS = 5
_LONGEST_WAIT_SECONDS = 10
_REFUSAL_PAUSE_SECONDS = 5
_FORGET_ABOVE = 1000


class Pace:
    """One caller's account."""

    def __init__(self, most_open: int) -> None:
        self.open = 0
        """Its HTTP requests that have not ended."""
        self._most_open = most_open
        self._paid_until = 0.0

    @property
    def is_settled(self) -> bool:
        return not self.open and self._paid_until < time.monotonic() - _CREDIT_SECONDS

    def charge(self, seconds: float) -> None:
        self._paid_until = max(self._paid_until, time.monotonic() - _CREDIT_SECONDS) + seconds

    async def take_turn(self, seconds: float) -> None:
        """Wait until what was charged before is paid off, or raise a `Refusal`."""
        wait = self._paid_until - time.monotonic()
        if wait > _LONGEST_WAIT_SECONDS or self.open > self._most_open:
            if self.open <= 2 * self._most_open:
                await asyncio.sleep(_REFUSAL_PAUSE_SECONDS)  # or it would ask again at once, and cost as much
            problem = "This caller has too many or too large requests under way. Try again shortly."
            raise Refusal(429, problem, {"retry-after": "1", "connection": "close"})
        self.charge(seconds)
        if wait > 0:
            await asyncio.sleep(wait)


class Paces:
    def __init__(self, most_open: int) -> None:
        self._most_open = most_open
        self._by_name: dict[str, Pace] = {}
        self._forget_at = _FORGET_ABOVE

    def of(self, name: str) -> Pace:
        if name not in self._by_name:
            if len(self._by_name) >= self._forget_at:
                self._by_name = {key: each for key, each in self._by_name.items() if not each.is_settled}
                self._forget_at = _FORGET_ABOVE + 2 * len(self._by_name)
            self._by_name[name] = Pace(self._most_open)
        return self._by_name[name]
