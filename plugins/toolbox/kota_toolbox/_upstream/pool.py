"""Every run of every server, by the server's name and the scope that it runs for."""

import asyncio
import os
import time
from collections.abc import Coroutine, Iterator
from typing import Any

from kota_core import Call, Gateway, ToolError
from kota_toolbox._config.servers import ServerConfig, fingerprint
from kota_toolbox._config.settings import ToolboxSettings
from kota_toolbox._upstream.persona import Persona
from kota_toolbox._upstream.seats import Seats
from kota_toolbox._upstream.server import Host, Scope, Server

MOST_COPIES = 64
_GRACE_SECONDS = 5


class Pool:
    def __init__(self, gateway: Gateway, settings: ToolboxSettings) -> None:
        self._gateway = gateway
        self._runs: dict[tuple[str, Scope], list[Server]] = {}
        """The first is in the catalog. Any other is a copy, for a client with another folder or other roots."""
        self._leaving: set[Server] = set()
        self._stopping: set[asyncio.Task[None]] = set()
        self._programs = Seats(settings.user_programs, "programs", "user_programs")
        self._links = Seats(settings.user_links, "links", "user_links")
        self._own_folder: str | None = None

    @property
    def follows_clients(self) -> bool:
        return self._own_folder is not None

    def follow_clients(self) -> None:
        """Only where every caller is the owner: a folder is the client's own word, and a program trusts its folder."""
        self._own_folder = os.getcwd()

    def take(self, host: Host, config: ServerConfig, persona: Persona, *, anew: bool = False) -> Server:
        """The run for the host's scope. The one that it has stays, unless it would now be started differently."""
        old = next(iter(self._runs.get((config.name, host.scope), ())), None)
        if old and not anew and old.persona == persona and fingerprint(old.config) == fingerprint(config):
            old.config = config
            return old
        self.release(config.name, host.scope, "its config changed.")
        self._runs[config.name, host.scope] = [server := Server(host, config, persona, predecessor=old)]
        return server

    def release(self, name: str, scope: Scope, why: str) -> None:
        """Stop its runs, once their calls are done."""
        for run in self._runs.pop((name, scope), ()):
            self._leaving.add(run)
            self._spawn(self._stop(run, why))

    def runs_of(self, server: Server) -> list[Server]:
        runs = self._runs.get((server.config.name, server.host.scope), [])
        return runs if server in runs else [server]

    async def for_call(self, main: Server, call: Call) -> Server:
        """The run of this server that is in the caller's folder, and holds no other client's roots."""
        persona, options = self._persona(main, call), main.config.options
        for server in [each for each in self.runs_of(main) if each.persona == persona]:
            server.config = main.config
            if not persona.follows_roots(options):
                return server
            if not server.peers:
                server.roots.latest = server.roots.latest if server.state == "starting" else call
                await server.peer(call.stateless)
            if server.roots.went_unanswered or await server.roots.suit(call):
                return server
        if main not in self._runs.get((main.config.name, main.host.scope), ()):
            return main  # it has been replaced meanwhile, and will say so
        self._make_room_for_copy(main)
        self.runs_of(main).append(copy := Server(main.host, main.config, persona, main=main))
        copy.roots.latest = call
        return copy

    async def make_room(self, server: Server) -> None:
        """Wait until it may start."""
        if server.user is not None:
            await (self._programs if "command" in server.config.options else self._links).take(server)

    def follow_switches(self) -> None:
        for run in self._all():
            if not self._gateway.gate.is_server_on(run.config.name):
                run.spawn(self._rest_while_off(run))

    async def settled(self) -> None:
        """Wait until what was released has stopped."""
        if self._stopping:
            await asyncio.wait(self._stopping)

    async def close(self) -> None:
        await asyncio.gather(*(run.stop("KOTA is stopping.") for run in [*self._all(), *self._leaving]))
        await self.settled()

    def _all(self) -> Iterator[Server]:
        return (run for runs in list(self._runs.values()) for run in runs)

    def _persona(self, main: Server, call: Call) -> Persona:
        endpoint, options = call.caller.endpoint, main.config.options
        if endpoint is None or call.caller.permits is not None:
            return main.persona
        folder = str(endpoint.folder or self._own_folder)
        runs_elsewhere = "command" in options and "cwd" not in options and folder != self._own_folder
        lends_roots = bool(endpoint.server) and "roots" not in options and call.capabilities.get("roots") is not None
        return Persona(folder=folder if runs_elsewhere else None, lends_roots=lends_roots)

    def _make_room_for_copy(self, main: Server) -> None:
        if len(copies := [run for run in self._all() if run.main is not run]) < MOST_COPIES:
            return
        if not (idle := [each for each in copies if not each.calls and not each.subscriptions.uris]):
            raise ToolError(f"{main.config.name} cannot start: {MOST_COPIES} copies of servers are busy. Try again.")
        self.runs_of(oldest := min(idle, key=lambda each: each.last_used)).remove(oldest)
        self._spawn(oldest.stop("it had been idle the longest, and another folder needed a server."))

    async def _stop(self, run: Server, why: str) -> None:
        try:
            await _calls_done(run)
            await run.stop(why)
        finally:
            self._leaving.discard(run)

    async def _rest_while_off(self, run: Server) -> None:
        while run.state == "starting":
            await asyncio.sleep(0.05)
        await _calls_done(run)
        if not self._gateway.gate.is_server_on(run.config.name):
            run.rest("it was disabled.")

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._stopping.add(task := asyncio.create_task(work))
        task.add_done_callback(self._stopping.discard)


async def _calls_done(run: Server) -> None:
    deadline = time.monotonic() + _GRACE_SECONDS
    while run.calls and time.monotonic() < deadline:
        await asyncio.sleep(0.05)
