"""Keeping one server's listing current."""

import asyncio
import time
from collections.abc import Callable, Iterable

from kota_core import JSON, LinkError, ProtocolError, wire
from kota_toolbox._upstream.cache import Cache
from kota_toolbox._upstream.listing import LISTS, capabilities_of, fetch, unknown_fields, waits_to_be_called
from kota_toolbox._upstream.peer import Peer
from kota_toolbox._upstream.persona import SKILLS
from kota_toolbox._upstream.supervisor import Supervisor

# How long a start, or a client's list, waits for a list that is being fetched.
_PATIENCE_SECONDS = 2
# A server that announces changes without end is asked no more often than this.
_REFRESH_GAP_SECONDS = 0.2
_KNOWN_IN_HELLO = ("protocolVersion", "supportedVersions", "capabilities", "serverInfo", "instructions")


class Offer:
    def __init__(
        self,
        server: Supervisor,
        cache: Cache | None,
        warn: Callable[[str], None],
        changed: Callable[[str | None], None],
    ) -> None:
        """`changed` gets None when the listing differs, or else a notification that the server wants passed on."""
        self.cache = cache
        self._server = server
        self._warn = warn
        self._changed = changed
        self.listing: JSON | None = cache.read() if cache else None
        """The lists, capabilities and instructions; None until the server is known."""
        self.is_from_cache = self.listing is not None
        self.dropped: dict[str, set[str]] = {}
        """By tool, the arguments that it was listed with, and that it turned out not to have at a later start."""
        self.eras: dict[str, bool] = dict(self.listing["eras"]) if self.listing else {}
        self.habits: dict[str, str] = dict(self.listing.get("habits", {})) if self.listing else {}
        self._stale: dict[str, tuple[Peer, str | None]] = {}
        self._refreshing: asyncio.Task[None] | None = None
        self._round: asyncio.Future[None] | None = None
        self._round_began = 0.0
        self._is_uncached = False
        self._asked_at = dict.fromkeys(LISTS, 0.0)

    def borrow_newest(self) -> None:
        """Go by what it has last listed for any client, until it starts. That is not cached as this run's."""
        if self.cache and (newest := self.cache.read_newest()) and newest != self.listing:
            self.listing, self.is_from_cache = newest, True
            self._changed(None)

    def forget_cached(self) -> None:
        """So that no later client, in whichever folder, is shown the lists of its old code."""
        if self.cache:
            self.cache.forget_all()
            self._is_uncached = True

    def forget_what_worked(self) -> None:
        self.eras.clear()
        self.habits.clear()

    def items(self, key: str) -> list[JSON]:
        return self.listing[key] if self.listing else []

    @property
    def instructions(self) -> str:
        return str(self.listing["instructions"]) if self.listing else ""

    def capability(self, name: str) -> JSON | None:
        return self.listing["capabilities"].get(name) if self.listing else None

    def serves(self, method: str) -> bool:
        """For a method of the skills extension."""
        declared = (self.capability("extensions") or {}).get(SKILLS)
        if method == "resources/directory/read":
            return isinstance(declared, dict) and declared.get("directoryRead") is True
        return declared is not None

    def unknown_fields(self, key: str) -> JSON:
        """Those that stood beside the items of this list, or in the `hello`, at its last start."""
        return dict((self.listing or {}).get("unknown", {}).get(key, {}))

    @property
    def may_push(self) -> bool:
        return self.listing is not None and not waits_to_be_called(self.listing["capabilities"])

    async def learn(self, peer: Peer) -> None:
        """List everything, at a start. Only the tools must succeed, and only they may take long."""
        self._asked_at = dict.fromkeys(LISTS, time.monotonic())
        others = {key: self._server.spawn(self._fetch_or_keep(peer, key)) for key in LISTS if key != "tools"}
        tools = await fetch(peer, "tools", self._server.start_timeout, self._warn)
        await asyncio.wait(others.values(), timeout=_PATIENCE_SECONDS)
        instructions = peer.hello.get("instructions")
        self.store_learned(
            {
                **{key: task.result() if task.done() else self.items(key) for key, task in others.items()},
                "tools": tools,
                "capabilities": capabilities_of(peer.hello),
                "instructions": instructions if isinstance(instructions, str) else "",
                "serverInfo": _server_info(peer.hello),
                "unknown": {**peer.list_fields, "hello": unknown_fields(peer.hello, *_KNOWN_IN_HELLO)},
                "protocolVersion": peer.hello.get("protocolVersion"),
                "eras": dict(self.eras),
                "habits": dict(self.habits),
            }
        )
        for key, task in others.items():
            if not task.done():
                self._server.spawn(self._store_late(key, task))

    def refresh_soon(self, peer: Peer, keys: Iterable[str], announce: str | None = None) -> None:
        """Fetch these lists again, and then send clients the notification `announce`."""
        self._stale |= {key: (peer, announce or self._stale.get(key, (peer, None))[1]) for key in keys}
        if self._stale and self._round is None:
            self._begin_round()
        if self._stale and self._refreshing is None:
            self._refreshing = self._server.spawn(self._refresh())

    def refresh_if_older(self, key: str, seconds: float) -> None:
        """For a running server that might not say when this list changes. A remote one's stream may have dropped."""
        server = self._server
        if not server.peers or time.monotonic() - self._asked_at[key] < seconds:
            return
        declared = self.capability(LISTS[key][1])
        if declared is not None and (not declared.get("listChanged") or (seconds and "url" in server.config.options)):
            self._asked_at[key] = time.monotonic()
            self.refresh_soon(next(iter(server.peers.values())), [key])

    async def settled(self) -> None:
        """Wait a little for a refresh, so that a list that follows a change shows it."""
        if self._round and (left := self._round_began + _PATIENCE_SECONDS - time.monotonic()) > 0:
            await asyncio.wait([self._round], timeout=left)

    @property
    def is_refreshing(self) -> bool:
        return self._round is not None

    def _begin_round(self) -> None:
        self._round, self._round_began = asyncio.get_running_loop().create_future(), time.monotonic()

    async def _refresh(self) -> None:
        try:
            while self._stale:
                while self._server.state == "starting":  # or the start's older lists would replace these
                    await asyncio.sleep(0.01)
                stale, self._stale = self._stale, {}
                lists = {key: await self._fetch_or_keep(peer, key) for key, (peer, _) in stale.items()}
                for announce in {announce for _, announce in stale.values()} if self.listing else ():
                    self.store({**(self.listing or {}), **lists}, announce)
                if self._round:
                    self._round.set_result(None)
                self._round = None
                if any(announce for _, announce in stale.values()):
                    await asyncio.sleep(_REFRESH_GAP_SECONDS)
        finally:
            self._refreshing = None

    async def _store_late(self, key: str, fetching: asyncio.Task[list[JSON]]) -> None:
        items = await fetching
        self.store({**(self.listing or {}), key: items})

    async def _fetch_or_keep(self, peer: Peer, key: str) -> list[JSON]:
        try:
            return await fetch(peer, key, self._server.start_timeout, self._warn)
        except (LinkError, ProtocolError) as error:
            self._server.log.write(f"Listing its {key} failed: {error}")
            return self.items(key)

    def store_learned(self, listing: JSON) -> None:
        """What a start has found. Clients may have been shown the listing before it."""
        before, self.is_from_cache = self.items("tools"), False
        if before != listing["tools"]:
            now = {tool["name"]: _arguments_of(tool) for tool in listing["tools"]}
            had = {tool["name"]: _arguments_of(tool) | self.dropped.get(tool["name"], set()) for tool in before}
            self.dropped = {name: gone for name in now.keys() & had.keys() if (gone := had[name] - now[name])}
        self.store(listing)

    def store(self, listing: JSON, announce: str | None = None) -> None:
        if changed := listing != self.listing:
            self.listing = listing
        if (changed or self._is_uncached) and self.cache:
            self.cache.write(listing)
            self._is_uncached = False
        if changed or announce:
            self._changed(None if changed else announce)


def _arguments_of(tool: JSON) -> set[str]:
    return set(tool["inputSchema"].get("properties") or ())


def _server_info(hello: JSON) -> JSON | None:
    meta = hello.get("_meta")
    info = hello.get("serverInfo") or (meta.get(wire.SERVER_INFO_KEY) if isinstance(meta, dict) else None)
    return {"version": "0", **info} if isinstance(info, dict) and isinstance(info.get("name"), str) else None
