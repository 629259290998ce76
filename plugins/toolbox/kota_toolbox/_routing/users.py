"""Each user's workbench: the servers that all share, and their own runs of those that take a user's credentials."""

import asyncio
import shutil
from collections import ChainMap
from collections.abc import Iterable
from typing import Annotated

from attrs import frozen

from kota_core import Bundle, Call, Caller, acting_as, user_digest
from kota_toolbox._config.servers import USER_SECRET, Config, ServerConfig
from kota_toolbox._routing.tasks import Tasks
from kota_toolbox._routing.uris import Uris, UsersUris
from kota_toolbox._routing.workbench import Workbench
from kota_toolbox._upstream.seats import Seats
from kota_toolbox._upstream.server import Server

_MOST_BENCHES = 5000


@frozen
class ToolboxSettings:
    name_limit: Annotated[int, "The longest tool name to expose.", {"minimum": 24, "maximum": 128}] = 52
    user_programs: Annotated[int, "How many programs may run with users' secrets at a time.", {"minimum": 1}] = 32
    user_links: Annotated[int, "How many users' links to remote servers may be open at a time.", {"minimum": 1}] = 256
    user_idle: Annotated[float, "Seconds without a call after which either is stopped.", {"minimum": 1}] = 300


class UsersBench(Workbench):
    def __init__(self, bundle: Bundle, benches: "Benches", user: str) -> None:
        self._benches, self._owners = benches, benches.owners
        entries, settings = self._owners.entries, benches.settings
        super().__init__(bundle, settings.name_limit, UsersUris(entries.uris), entries.tasks)
        self.user, self.idle_seconds = user, settings.user_idle
        self.child_variables = self._owners.child_variables
        self.tools = ChainMap({}, self._owners.tools)  # its own hide each of the owner's personal ones

    @property
    def is_at_rest(self) -> bool:
        return all(server.state in ("stopped", "failed") for server in self.own.values())

    def host_of(self, server: Server) -> Workbench:
        return self if server.user is not None else self._owners

    async def make_room(self, server: Server) -> None:
        await (self._benches.programs if "command" in server.config.options else self._benches.links).take(server)

    def apply(self, config: Config) -> None:
        self.opened = set(self._owners.opened)
        super().apply(config)

    def mark_open(self, toolbox: str) -> None:
        super().mark_open(toolbox)
        self._owners.mark_open(toolbox)

    def learn(self, servers: Iterable[Server], call: Call, *, in_turn: bool) -> dict[Server, asyncio.Task[None]]:
        wanted = list(servers)
        shared, own = ([each for each in wanted if each.user == user] for user in (None, self.user))
        return self._owners.learn(shared, call, in_turn=in_turn) | super().learn(own, call, in_turn=in_turn)

    async def account_changed(self, subject: str) -> None:
        """Replace each run that has outdated credentials, with all that it has learned by them."""
        for name, server in list(self.own.items()):
            if await self._is_outdated(server, subject) and self.own.get(name) is server:
                if server.offer.cache:
                    server.offer.cache.forget()
                    server.offer.cache = None
                self.servers[name] = self.own[name] = Server(self, server.config, server.persona, predecessor=server)
                self._leaving[server] = asyncio.create_task(self._retire(server))
        self._publish_all()

    async def _is_outdated(self, server: Server, subject: str) -> bool:
        kind, _, name = subject.partition("/")
        if kind == "server":
            return name == server.config.name and server.offer.listing is not None
        if kind != "secret" or name not in server.config.user_secrets:
            return False
        if server.state not in ("running", "starting"):
            return True
        with acting_as(self.user):
            return await server.references.has_changed(f"{USER_SECRET}{name}}}")

    def _borrowed(self, config: ServerConfig) -> Server | None:
        return None if config.is_personal else self._owners.servers.get(config.name)


class Benches:
    """A user gets a workbench at their first request, if any server is personal."""

    def __init__(self, bundle: Bundle) -> None:
        self.settings = settings = bundle.settings(ToolboxSettings)
        self.owners = Workbench(bundle, settings.name_limit, Uris(), Tasks())
        self.owners.on_open.append(self._follow_opening)
        self.programs = Seats(settings.user_programs, "programs", "user_programs")
        self.links = Seats(settings.user_links, "links", "user_links")
        self._bundle = bundle
        self._by_digest: dict[str, UsersBench] = {}
        self._has_personal = False
        self._closing: set[asyncio.Task[None]] = set()

    def of(self, caller: Caller) -> Workbench:
        if caller.user is None or not self._has_personal:
            return self.owners
        if (bench := self._by_digest.get(digest := user_digest(caller.user))) is None:
            if len(self._by_digest) >= _MOST_BENCHES:
                self._drop(next((key for key, each in self._by_digest.items() if each.is_at_rest), ""))
            bench = self._by_digest[digest] = UsersBench(self._bundle, self, caller.user)
            bench.apply(self.owners.config)
        return bench

    def apply(self, config: Config) -> None:
        self._has_personal = any(each.is_personal for box in config.toolboxes.values() for each in box.servers)
        for bench in self._all():
            bench.apply(config)

    def follow_switches(self) -> None:
        for bench in self._all():
            bench.follow_switches()

    async def account_changed(self, digest: str, subject: str) -> None:
        """With no subject, the user has been erased."""
        if subject and digest in self._by_digest:
            await self._by_digest[digest].account_changed(subject)
        elif not subject:
            if closing := self._drop(digest):
                await closing
            await asyncio.to_thread(self.remove_files, digest)

    def remove_files(self, digest: str) -> None:
        for folder in (self._bundle.gateway.cache_dir, self._bundle.gateway.log_dir):
            shutil.rmtree(folder / "users" / digest, ignore_errors=True)

    async def close(self) -> None:
        await asyncio.gather(*(bench.close() for bench in self._all()), *self._closing)

    def _all(self) -> list[Workbench]:
        return [self.owners, *self._by_digest.values()]

    def _follow_opening(self, toolbox: str) -> None:
        for bench in self._by_digest.values():
            bench.mark_open(toolbox)

    def _drop(self, digest: str) -> asyncio.Task[None] | None:
        if (bench := self._by_digest.pop(digest, None)) is None:
            return None
        bench.apply(Config(False, {}))
        self._closing.add(closing := asyncio.create_task(bench.close()))
        closing.add_done_callback(self._closing.discard)
        return closing
