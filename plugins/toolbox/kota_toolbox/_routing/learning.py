"""Starting servers only to learn what they offer."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable

from kota_core import ToolError
from kota_toolbox._upstream.server import Server

_AT_A_TIME = 6
# A slow or silent server gives up its turn after this long, and goes on starting beside the next ones.
_TURN_SECONDS = 0.75


class Learning:
    def __init__(self, is_open: Callable[[Server], bool]) -> None:
        self._is_open = is_open
        self._turns = asyncio.Semaphore(_AT_A_TIME)
        self._tasks: dict[Server, asyncio.Task[None]] = {}

    def begin(self, servers: Iterable[Server], *, stateless: bool, in_turn: bool) -> dict[Server, asyncio.Task[None]]:
        """Start those that are unknown and not backing off. Returns the work that is under way for them."""
        under_way = {}
        for server in servers:
            if server.offer.listing is None and server.may_start and server not in self._tasks:
                self._tasks[server] = server.spawn(self._learn(server, stateless, in_turn))
            if server in self._tasks and server.offer.listing is None:
                under_way[server] = self._tasks[server]
        return under_way

    async def _learn(self, server: Server, stateless: bool, in_turn: bool) -> None:
        try:
            async with self._turns if in_turn else contextlib.nullcontext():
                starting = server.spawn(server.peer(stateless))
                await asyncio.wait([starting], timeout=_TURN_SECONDS)
            with contextlib.suppress(ToolError):  # the server has recorded it
                await starting
            if not self._is_open(server) and not server.calls and not server.last_used:
                server.rest("it was started only to list its tools.")
        finally:
            del self._tasks[server]
