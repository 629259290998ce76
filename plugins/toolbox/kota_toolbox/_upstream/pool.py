"""Every run of every server, by the server's name and the scope that it runs for."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

from kota_core import Call, Gateway, ToolError
from kota_toolbox._config.servers import ServerConfig, fingerprint
from kota_toolbox._config.settings import ToolboxSettings
from kota_toolbox._upstream.persona import Persona
from kota_toolbox._upstream.roots import ClientRoots
from kota_toolbox._upstream.seats import Seats
from kota_toolbox._upstream.server import Host, Scope, Server
from kota_toolbox._upstream.sharing import Sharing, likeness

MOST_COPIES = 64
_GRACE_SECONDS = 5


class Pool:
    def __init__(self, gateway: Gateway, settings: ToolboxSettings) -> None:
        self._gateway = gateway
        self._runs: dict[tuple[str, Scope], list[Server]] = {}
        """The first is in the catalog. Any other is a copy of a shared one, for a client with other roots."""
        self._leaving: set[Server] = set()
        self._stopping: set[asyncio.Task[None]] = set()
        self._programs = Seats(settings.user_programs, "programs", "user_programs")
        self._links = Seats(settings.user_links, "links", "user_links")
        self.client_roots = ClientRoots()
        self._held: dict[tuple[str, Scope], Sharing] = {}
        """The shared servers that each connection's scope has."""

    def take(self, host: Host, config: ServerConfig, persona: Persona, *, anew: bool = False) -> Server:
        """The run for the host's scope. The one that it has stays, unless it would now be started differently."""
        held, alike = self._held.get((config.name, host.scope)), likeness(config, host.scope)
        old = next(iter(self._runs.get((config.name, (held or host).scope), ())), None)
        if held:
            stays = held.scope.shared == alike
        else:
            stays = bool(
                old and not alike and old.persona == persona and fingerprint(old.config) == fingerprint(config)
            )
        if old and stays and not anew:
            old.config = config
            return old
        if alike and (runs := self._runs.get((config.name, Scope(shared=alike)))):
            server = runs[0]
            server.config = config
        elif alike:
            sharing = Sharing(host, alike, self.client_roots)
            server = Server(sharing, config, sharing.persona(config), predecessor=old)
        else:
            server = Server(host, config, persona, predecessor=old)
        if old and not config.error:
            server.subscriptions.take_over(old.subscriptions, host.scope.connection)
        self.release(config.name, host, "its config changed.")
        self._runs.setdefault((config.name, server.host.scope), [server])
        if isinstance(server.host, Sharing):
            server.host.holders.append(host)
            self._held[config.name, host.scope] = server.host
        return server

    def release(self, name: str, host: Host, why: str) -> None:
        """Stop its runs once their calls are done, unless another session still has them."""
        connection = host.scope.connection
        if (sharing := self._held.pop((name, host.scope), None)) is None or connection is None:
            self._end(name, host.scope, why)
            return
        sharing.holders.remove(host)
        for run in self._runs[name, sharing.scope]:
            run.spawn(run.subscriptions.remove_all(connection))
        sharing.stays_until = max(sharing.stays_until, time.monotonic() + connection.linger)
        left = sharing.stays_until - time.monotonic() if connection.is_closed else 0

        def end_if_unheld() -> None:
            if not sharing.holders and not main.is_released and sharing.stays_until == due:
                self._end(name, sharing.scope, why)

        due, main = sharing.stays_until, self._runs[name, sharing.scope][0]
        if left > 0:
            main.spawn(_after(left, end_if_unheld))
        else:
            end_if_unheld()

    def _end(self, name: str, scope: Scope, why: str) -> None:
        for run in self._runs.pop((name, scope), ()):
            run.is_released = True
            self._leaving.add(run)
            self._spawn(self._stop(run, why))

    def runs_of(self, server: Server) -> list[Server]:
        runs = self._runs.get((server.config.name, server.host.scope), [])
        return runs if server in runs else [server]

    async def for_call(self, main: Server, call: Call) -> Server:
        """The run of a shared server that holds no other client's roots."""
        if not main.follows_roots:
            return main
        for server in list(self.runs_of(main)):
            server.config = main.config
            if not server.peers:
                server.roots.latest = server.roots.latest if server.state == "starting" else call
                await server.peer(call.stateless)
            if server.roots.went_unanswered or await server.roots.suit(call):
                return server
        if main not in self._runs.get((main.config.name, main.host.scope), ()):
            return main  # it has been replaced meanwhile, and will say so
        self._make_room_for_copy(main)
        self.runs_of(main).append(copy := Server(main.host, main.config, main.persona, main=main))
        copy.roots.latest = call
        return copy

    async def make_room(self, server: Server) -> None:
        """Wait until it may start."""
        if server.user is not None:
            await (self._programs if "command" in server.config.options else self._links).take(server)

    def follow_switches(self) -> None:
        for run in self.all_runs():
            if not self._gateway.gate.is_server_on(run.config.name):
                run.spawn(self._rest_while_off(run))

    async def settled(self) -> None:
        """Wait until what was released has stopped."""
        if self._stopping:
            await asyncio.wait(self._stopping)

    async def close(self) -> None:
        await asyncio.gather(*(run.stop("KOTA is stopping.") for run in [*self.all_runs(), *self._leaving]))
        await self.settled()

    def all_runs(self) -> Iterator[Server]:
        return (run for runs in list(self._runs.values()) for run in runs)

    def _make_room_for_copy(self, main: Server) -> None:
        if len(copies := [run for run in self.all_runs() if run.main is not run]) < MOST_COPIES:
            return
        if not (idle := [each for each in copies if not each.calls and not each.subscriptions.uris]):
            raise ToolError(f"{main.config.name} cannot start: {MOST_COPIES} copies of servers are busy. Try again.")
        self.runs_of(oldest := min(idle, key=lambda each: each.last_used)).remove(oldest)
        self._spawn(oldest.stop("it had been idle the longest, and a client with other roots needed a server."))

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


async def _after(seconds: float, then: Callable[[], None]) -> None:
    await asyncio.sleep(seconds)
    then()
