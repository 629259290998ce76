"""What KOTA has asked a server to tell it, in either era, kept up across restarts."""

import asyncio
import contextlib

from kota_core import JSON, Call, Connection, LinkError, ProtocolError, ToolError
from kota_core.wire import INVALID_PARAMS
from kota_toolbox._upstream.listing import capabilities_of
from kota_toolbox._upstream.peer import MOST_REQUESTS, Peer
from kota_toolbox._upstream.supervisor import Supervisor

_ACKNOWLEDGE_SECONDS = 2
# Each is a request in flight on a stateless server, and calls need their share of those.
_MOST_LISTENED = MOST_REQUESTS // 2
_LISTEN_SECONDS = 86_400
_LONGEST_RETRY_SECONDS = 30


def holder_of(call: Call) -> Connection | None:
    """The core counts the subscribers of the gateway's own servers, and speaks for them all."""
    return call.connection if call.connection.has_own_servers else None


class Subscriptions:
    def __init__(self, server: Supervisor) -> None:
        self._server = server
        self.uris: dict[str, Peer] = {}
        """Each subscribed resource, by the server's own URI, and the link that it is subscribed on."""
        self._holders: dict[str, set[Connection | None]] = {}
        self._listening: dict[str, asyncio.Task[None]] = {}
        self._unacknowledged: list[tuple[Peer, asyncio.Future[None]]] = []
        self._reviving: asyncio.Task[None] | None = None

    async def started(self, peer: Peer) -> None:
        """Ask a new link for list changes, or for log messages."""
        capabilities = capabilities_of(peer.hello)
        self.ask_for_logs(peer)
        kinds = [kind for kind in ("tools", "prompts", "resources") if capabilities.get(kind, {}).get("listChanged")]
        if peer.stateless and kinds:
            await self._listen(peer, {f"{kind}ListChanged": True for kind in kinds})

    def ask_for_logs(self, peer: Peer) -> None:
        if not peer.stateless and "logging" in capabilities_of(peer.hello) and (level := self._server.log_level):
            self._server.spawn(self._set_level(peer, level))

    async def add(self, peer: Peer, uri: str, holder: Connection | None) -> None:
        await self._subscribe(peer, uri)
        self._holders.setdefault(uri, set()).add(holder)

    async def _subscribe(self, peer: Peer, uri: str) -> None:
        if uri in self.uris and not self.uris[uri].failure and self.uris[uri] in self._server.peers.values():
            return
        if peer.stateless:
            self._stop_listening(uri)
            if len(self._listening) >= _MOST_LISTENED:
                raise ProtocolError(
                    INVALID_PARAMS, f"KOTA keeps {_MOST_LISTENED} subscriptions on one server. End some."
                )
            self._listening[uri] = await self._listen(peer, {"resourceSubscriptions": [uri]})
        else:
            await peer.request("resources/subscribe", {"uri": uri}, self._server.start_timeout)
        self.uris[uri] = peer

    async def remove_all(self, holder: Connection) -> None:
        for uri in self.held_by(holder):
            with contextlib.suppress(ProtocolError):
                await self.remove(uri, holder)

    async def remove(self, uri: str, holder: Connection | None) -> None:
        if others := self._holders.pop(uri, set()) - {holder}:
            self._holders[uri] = others
            return
        self._stop_listening(uri)
        if (peer := self.uris.pop(uri, None)) and not peer.stateless:
            with contextlib.suppress(LinkError):
                await peer.request("resources/unsubscribe", {"uri": uri}, self._server.start_timeout)

    def lost(self, peer: Peer) -> None:
        """A subscriber makes no call that would restart the server, so do it for them."""
        if peer in self.uris.values() and (self._reviving is None or self._reviving.done()):
            self._reviving = self._server.spawn(self._revive(peer.stateless))

    def take_over(self, earlier: "Subscriptions", holder: Connection | None) -> None:
        """Carry on this holder's, from the server that this one replaces."""
        for uri in earlier.held_by(holder):
            self.uris.setdefault(uri, earlier.uris[uri])
            self._holders.setdefault(uri, set()).add(holder)
        for peer in set(self.uris.values()):
            self.lost(peer)

    def held_by(self, holder: Connection | None) -> list[str]:
        return [uri for uri in self.uris if holder in self._holders.get(uri, ())]

    def heard(self, peer: Peer, method: str) -> bool:
        if method != "notifications/subscriptions/acknowledged":
            return False
        for asked_on, acknowledged in self._unacknowledged:
            if asked_on is peer and not acknowledged.done():
                acknowledged.set_result(None)
                break
        return True

    async def _revive(self, stateless: bool) -> None:
        while lapsed := [uri for uri, peer in self.uris.items() if peer not in self._server.peers.values()]:
            try:
                await self._subscribe(await self._server.peer(stateless), lapsed[0])
            except ProtocolError:
                self.uris.pop(lapsed[0], None)
            except (ToolError, LinkError):
                await asyncio.sleep(1)

    async def _set_level(self, peer: Peer, level: str) -> None:
        with contextlib.suppress(LinkError, ProtocolError):
            await peer.request("logging/setLevel", {"level": level}, self._server.start_timeout)

    async def _listen(self, peer: Peer, wanted: JSON) -> asyncio.Task[None]:
        acknowledged: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._unacknowledged.append(waiting := (peer, acknowledged))
        task = self._server.spawn(self._keep_listening(peer, wanted))
        try:
            await asyncio.wait([acknowledged, task], timeout=_ACKNOWLEDGE_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._unacknowledged.remove(waiting)
        return task

    async def _keep_listening(self, peer: Peer, wanted: JSON) -> None:
        loop, pause = asyncio.get_running_loop(), 0.25
        while not peer.failure:
            began = loop.time()
            try:
                await peer.request("subscriptions/listen", peer.own_params({"notifications": wanted}), _LISTEN_SECONDS)
            except ProtocolError:
                return
            except LinkError:
                pass
            pause = 0.25 if loop.time() - began > _LONGEST_RETRY_SECONDS else min(pause * 2, _LONGEST_RETRY_SECONDS)
            await asyncio.sleep(pause)

    def _stop_listening(self, uri: str) -> None:
        if task := self._listening.pop(uri, None):
            task.cancel()
