"""Giving a server its client's roots, in time for the first call."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from typing import Any
from weakref import WeakKeyDictionary

from kota_core import JSON, Call, Connection, LinkError, ProtocolError, wire
from kota_toolbox._upstream.peer import Peer

_ANSWER_SECONDS = 10
_ASK_AGAIN_SECONDS = 1
# The protocol has no word for "I have taken them in", and a server checks the folders before it uses them.
_SETTLE_SECONDS = 0.1
_CAN_ASK_STATELESS = ("tools/call", "prompts/get", "resources/read")
_UNASKED: JSON = {"state": "the server has not asked"}
_UNANSWERED: JSON = {"state": "the server asked when no client could answer"}
_NO_ROOTS: JSON = {"state": "the client has none"}


class ClientRoots:
    """What clients have said. One of the handshake era announces a change; a stateless one must be asked each call."""

    def __init__(self) -> None:
        self._known: WeakKeyDictionary[object, tuple[Call | None, JSON]] = WeakKeyDictionary()

    async def of(self, call: Call, *, fresh: bool = False) -> JSON:
        """Raises `ProtocolError` if this client cannot answer now."""
        asked_in, roots = self._known.get(call.connection, (None, None))
        if roots is None or (asked_in is not call if call.stateless else fresh):
            roots = await call.ask("roots/list", {})
            self._known[call.connection] = call if call.stateless else None, roots
        return roots

    def forget(self, connection: Connection | None) -> None:
        if connection:
            self._known.pop(connection, None)
        else:
            self._known.clear()


class Roots:
    """What one run of a handshake-era server has been told. It asks once, when it starts, and keeps the answer."""

    def __init__(
        self,
        clients: ClientRoots,
        spawn: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]],
        is_lent: Callable[[Call], bool],
    ) -> None:
        self.latest: Call | None = None
        """The last call that it was wanted for, whose client answers a question that belongs to no call."""
        self._clients = clients
        self._spawn = spawn
        self._is_lent = is_lent
        self._told = _UNASKED
        self._busy: set[asyncio.Future[None]] = set()
        self._asked = asyncio.Event()

    @property
    def went_unanswered(self) -> bool:
        return self._told is _UNANSWERED

    def reset(self) -> None:
        self._told = _UNASKED

    async def answer(self, peer: Peer, call: Call | None) -> JSON:
        self._asked.set()
        self._busy.add(answered := asyncio.get_running_loop().create_future())
        before, told = self._told, _UNANSWERED
        try:
            if call is None:
                raise ProtocolError(wire.INTERNAL_ERROR, "No client can be asked for its roots yet.")
            if (told := await self._of(call, fresh=True)) is _NO_ROOTS:
                raise ProtocolError(wire.METHOD_NOT_FOUND, "The client has no roots.")
            return told
        finally:
            self._told = told
            answered.set_result(None)
            self._busy.discard(answered)
            if told != before and "roots" in told:
                self._busy.add(settling := self._spawn(_settle(peer)))
                settling.add_done_callback(self._busy.discard)

    async def suit(self, call: Call) -> bool:
        """Whether the server holds this client's roots, or none of any client's. Waits while it is being told."""
        await self._until_settled()
        if self._told is _UNASKED or (call.stateless and call.method not in _CAN_ASK_STATELESS):
            return True
        try:
            return self._told == await self._of(call)
        except ProtocolError:
            return "roots" not in self._told

    async def renew(self, peer: Peer) -> None:
        """Have the server ask again."""
        self._asked.clear()
        peer.notify("notifications/roots/list_changed")
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._asked.wait(), _ASK_AGAIN_SECONDS)
        if not self._asked.is_set():
            self._told = _UNASKED  # it asks when it needs them, or never again: do not delay each call
        await self._until_settled()

    async def _of(self, call: Call, *, fresh: bool = False) -> JSON:
        return await self._clients.of(call, fresh=fresh) if self._is_lent(call) else _NO_ROOTS

    async def _until_settled(self) -> None:
        if self._busy:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_ANSWER_SECONDS):
                    while busy := [each for each in self._busy if not each.done()]:
                        await asyncio.wait(busy)


async def _settle(peer: Peer) -> None:
    await asyncio.sleep(_SETTLE_SECONDS / 2)  # the answer goes out first
    with contextlib.suppress(LinkError, ProtocolError):
        await peer.request("ping", {}, _ASK_AGAIN_SECONDS)  # its pong shows that it has read the answer
    await asyncio.sleep(_SETTLE_SECONDS / 2)
