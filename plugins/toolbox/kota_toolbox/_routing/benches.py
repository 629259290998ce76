"""A workbench for each scope that has asked: everyone, a user, or a connection with servers of its own."""

import asyncio
import contextlib
import shutil

from kota_core import JSON, Bundle, Caller, Connection, Entry, acting_as, current_connection, user_digest
from kota_core.transport import working_for
from kota_toolbox._config.servers import USER_SECRET, Config, ServerConfig, pick_one
from kota_toolbox._config.settings import ToolboxSettings
from kota_toolbox._config.source import ConfigSource
from kota_toolbox._routing.habits import Habits
from kota_toolbox._routing.workbench import Workbench
from kota_toolbox._upstream.log import ServerLog
from kota_toolbox._upstream.pool import Pool
from kota_toolbox._upstream.server import Scope, Server

_MOST_USERS = 5000
_NOTHING = Config(False, {})


class Benches:
    def __init__(self, bundle: Bundle, source: ConfigSource) -> None:
        self._settings = bundle.settings(ToolboxSettings)
        self.pool = Pool(bundle.gateway, self._settings)
        self.config = _NOTHING
        """As it was last read, for any scope. Its names are the same for all, but for those of a project."""
        self._bundle = bundle
        self._source = source
        self._document: JSON | None = None
        self._of_owner: dict[Connection | None, Workbench] = {}
        self._of_users: dict[str, Workbench] = {}
        """By their digests."""
        self._has_personal = False

    def of(self, caller: Caller | None = None) -> Workbench:
        """That of this caller, on the connection for which the running code works."""
        if caller and caller.user is not None and self._has_personal:
            return self._of_users.get(user_digest(caller.user)) or self._open_for_user(caller.user)
        connection = current_connection()
        connection = connection if connection and connection.has_own_servers else None
        return self._of_owner.get(connection) or self._open(connection)

    def of_connection(self, connection: Connection) -> Workbench | None:
        return self._of_owner.get(connection)

    def apply(self, document: JSON) -> None:
        """Take the config file's contents, or raise `ConfigError` and change nothing."""
        configs = {bench: self._source.read(document, each) for each, bench in self._of_owner.items()}
        self._document = document
        for bench, config in configs.items():
            self._give(bench, config)
        for bench in self._of_users.values():
            bench.apply(self._of_owner[None].config)
        self.of()

    def configs(self) -> list[Config]:
        """One for each project that a session is in, and one for the rest."""
        every = [*(bench.config for bench in self._of_owner.values()), self.config]
        return list({tuple(e.project.root for e in each.servers if e.project): each for each in every}.values())

    def read_again(self) -> None:
        """The file is as it was, and something else that goes into a config is not."""
        if self._document is not None:
            self.apply(self._document)

    async def try_out(self, config: ServerConfig) -> list[Entry]:
        bench = Workbench(self._bundle, self.pool, self._settings, Scope())  # nobody keeps it, so it publishes nothing
        bench.child_variables = self.of().child_variables
        server = Server(bench, config, bench.persona)
        server.log = ServerLog(self._bundle.gateway, f"{config.name} on trial", None)  # its failure is not the server's
        try:
            await server.peer(False)
            others = bench.entries.others(server, listed=True)
            return [*bench.entries.tools(server, "", listed=True), *(each for each in others if each.kind == "prompt")]
        finally:
            await server.stop("it was started only to list its tools.")

    def follow_switches(self) -> None:
        self.pool.follow_switches()
        for bench in [*self._of_owner.values(), *self._of_users.values()]:
            bench.learn_for_listeners()

    async def account_changed(self, digest: str, subject: str) -> None:
        """With no subject, the user has been erased."""
        if not subject:
            self._drop_user(digest)
            await self.pool.settled()
            await asyncio.to_thread(self.remove_files, digest)
        elif bench := self._of_users.get(digest):
            for name, server in list(bench.own.items()):
                if await _is_outdated(server, subject) and bench.own.get(name) is server:
                    bench.replace(server)

    def remove_files(self, digest: str) -> None:
        for folder in (self._bundle.gateway.cache_dir, self._bundle.gateway.log_dir):
            shutil.rmtree(folder / "users" / digest, ignore_errors=True)

    def _open(self, connection: Connection | None) -> Workbench:
        bench = Workbench(self._bundle, self.pool, self._settings, Scope(connection=connection))
        if self._document is None or (connection and connection.is_closed):
            return bench  # it has no servers, and nobody keeps it
        config = self._source.read(self._document, connection)
        bench.child_variables = self._source.child_variables(connection)
        if connection and connection.endpoint and connection.endpoint.server:
            bench.only_server = pick_one(config.servers, connection.endpoint.server[:200]).name
        self._of_owner[connection] = bench
        if connection:
            connection.on_close(lambda: self._close(connection))
        else:
            bench.on_open.append(self._open_for_users)
        self._give(bench, config)
        return bench

    def _close(self, connection: Connection) -> None:
        why = "KOTA is stopping." if self._bundle.gateway.process.is_stopping else "its client has left."
        bench = self._of_owner.pop(connection)
        if bench.only_client:
            offered = [server.config.name for server in bench.offered_to(bench.only_client.caller)]
            Habits(self._bundle.gateway.cache_dir, connection).note(offered, bench.called)
        bench.apply(_NOTHING, why)

    def _give(self, bench: Workbench, config: Config) -> None:
        self.config, self._has_personal = config, any(e.is_personal and not e.project for e in config.servers)
        with (
            working_for(bench.connection) if bench.connection else contextlib.nullcontext()
        ):  # whose warnings these are
            bench.apply(config)

    def _open_for_user(self, user: str) -> Workbench:
        if len(self._of_users) >= _MOST_USERS:
            self._drop_user(next((digest for digest, each in self._of_users.items() if _is_at_rest(each)), ""))
        common = self._of_owner.get(None) or self._open(None)
        bench = self._of_users[user_digest(user)] = Workbench(
            self._bundle, self.pool, self._settings, Scope(user), common
        )
        bench.apply(common.config)
        return bench

    def _drop_user(self, digest: str) -> None:
        if bench := self._of_users.pop(digest, None):
            bench.apply(_NOTHING, "its user has gone.")

    def _open_for_users(self, toolbox: str) -> None:
        for bench in self._of_users.values():
            bench.mark_open(toolbox)


def _is_at_rest(bench: Workbench) -> bool:
    return all(server.state in ("stopped", "failed") for server in bench.own.values())


async def _is_outdated(server: Server, subject: str) -> bool:
    kind, _, name = subject.partition("/")
    if kind == "server":
        return name == server.config.name and server.offer.listing is not None
    if kind != "secret" or name not in server.config.user_secrets:
        return False
    if server.state not in ("running", "starting"):
        return True
    with acting_as(server.user):
        return await server.references.has_changed(f"{USER_SECRET}{name}}}")
