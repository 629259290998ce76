"""The bound on the users' own runs of servers."""

import asyncio
import time
from typing import Protocol

from kota_core import ToolError

_WAIT_SECONDS = 20


class NoSeat(ToolError):
    """It is no fault of the server's."""


class Seated(Protocol):
    @property
    def state(self) -> str: ...
    @property
    def idle_since(self) -> float | None: ...
    def rest(self, why: str) -> None: ...
    async def rested(self) -> None: ...


class Seats:
    """When all are taken, the run that has been idle the longest gives up its own."""

    def __init__(self, most: int, what: str, setting: str) -> None:
        self._most = most
        self._refusal = f"cannot start: {most} {what} of users are busy. Try again, or raise {setting} under [toolbox]."
        self._taken: set[Seated] = set()

    async def take(self, run: Seated) -> None:
        deadline = time.monotonic() + _WAIT_SECONDS
        while run not in self._taken:
            self._taken = {each for each in self._taken if each.state in ("running", "starting")}
            if len(self._taken) < self._most:
                self._taken.add(run)
            elif idle := {each: since for each in self._taken if (since := each.idle_since) is not None}:
                oldest = min(idle, key=idle.__getitem__)
                self._taken ^= {oldest, run}
                oldest.rest("it had been idle the longest, and another user needed a server.")
                await oldest.rested()
            elif time.monotonic() < deadline:
                await asyncio.sleep(0.05)
            else:
                raise NoSeat(self._refusal)
