"""Further runs of a server, for the clients of a shared gateway that work in other folders or have other roots."""

import asyncio
import os
from collections.abc import Callable, Coroutine
from typing import Any

from kota_core import Call, ToolError
from kota_toolbox._upstream.persona import Persona
from kota_toolbox._upstream.server import Server

MOST_COPIES = 64


class Copies:
    def __init__(self) -> None:
        self.enabled = False
        """Only where every caller is the owner: a folder is the client's own word, and a program trusts its folder."""
        self._own_folder = ""
        self._copies: list[Server] = []
        self._stopping: set[asyncio.Task[None]] = set()

    def enable(self) -> None:
        self.enabled, self._own_folder = True, os.getcwd()

    def of(self, main: Server) -> list[Server]:
        return [copy for copy in self._copies if copy.main is main]

    async def for_call(self, main: Server, call: Call, make: Callable[[Persona], Server]) -> Server:
        """The run of this server that is in the caller's folder, and holds no other client's roots."""
        persona, options = self._persona(main, call), main.config.options
        alike = [each for each in (main, *self.of(main)) if each.persona == persona]
        for server in alike:
            server.config = main.config
            if not persona.follows_roots(options):
                return server
            if not server.peers:
                server.roots.latest = server.roots.latest if server.state == "starting" else call
                await server.peer(call.stateless)
            if server.roots.went_unanswered or await server.roots.suit(call):
                return server
        self._make_room(main)
        self._copies.append(copy := make(persona))
        copy.roots.latest = call
        return copy

    async def stop(self, main: Server, why: str) -> None:
        copies = self.of(main)
        self._copies = [each for each in self._copies if each not in copies]
        await asyncio.gather(main.stop(why), *(copy.stop(why) for copy in copies), *self._stopping)

    def _persona(self, main: Server, call: Call) -> Persona:
        endpoint, options = call.caller.endpoint, main.config.options
        if endpoint is None or call.caller.permits is not None:
            return main.persona
        folder = str(endpoint.folder or self._own_folder)
        runs_elsewhere = "command" in options and "cwd" not in options and folder != self._own_folder
        lends_roots = bool(endpoint.server) and "roots" not in options and call.capabilities.get("roots") is not None
        return Persona(folder=folder if runs_elsewhere else None, lends_roots=lends_roots)

    def _make_room(self, main: Server) -> None:
        if len(self._copies) < MOST_COPIES:
            return
        if not (idle := [each for each in self._copies if not each.calls and not each.subscriptions.uris]):
            raise ToolError(f"{main.config.name} cannot start: {MOST_COPIES} copies of servers are busy. Try again.")
        self._copies.remove(oldest := min(idle, key=lambda each: each.last_used))
        self._spawn(oldest.stop("it had been idle the longest, and another folder needed a server."))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._stopping.add(task := asyncio.create_task(work))
        task.add_done_callback(self._stopping.discard)
