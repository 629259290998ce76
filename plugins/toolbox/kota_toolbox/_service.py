"""The toolboxes as other plugins see them, and their life from start to stop."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Collection, Iterable
from functools import reduce
from operator import getitem

from kota_core import (
    JSON,
    Bundle,
    Caller,
    ConfigError,
    Connection,
    Entry,
    JsonFile,
    KotaError,
    StartupError,
    ToolError,
    current_connection,
)
from kota_core.transport import working_for
from kota_projects import Projects
from kota_toolbox._config.overrides import unused
from kota_toolbox._config.servers import ServerConfig, pick
from kota_toolbox._config.source import ConfigSource
from kota_toolbox._config.tool_filters import admitted, held_back
from kota_toolbox._developing import forgive_everywhere, restart_everywhere
from kota_toolbox._held_back import held_back_tools
from kota_toolbox._names import label
from kota_toolbox._orders import Orders
from kota_toolbox._overview import BY_RANK, overview
from kota_toolbox._routing.benches import Benches
from kota_toolbox._routing.meta_tools import MetaTools
from kota_toolbox._routing.source import ToolboxSource
from kota_toolbox._routing.workbench import Workbench
from kota_toolbox._sessions import session_rows
from kota_toolbox._status import StatusFile, running_gateways
from kota_toolbox._upstream.frames import Taps
from kota_toolbox._upstream.listing import LISTS
from kota_toolbox._upstream.log import last_lines
from kota_toolbox._upstream.references import References
from kota_toolbox._upstream.restarting import restart_all
from kota_toolbox._upstream.server import Server
from kota_toolbox._upstream.unions import has_union

_REFRESHES_AT_A_TIME = 8
_OWNER = Caller()


def _warnings(server: Server) -> list[str]:
    config, tools = server.config, server.offer.items("tools")
    warnings = list(unused(config.options.get("toolOverrides", {}), tools)) if server.offer.listing else []
    warnings += [f"does not offer {own} until you correct {slip}." for own, slip in held_back(config, tools)]
    names = [tool["name"] for tool in admitted(config, tools) if has_union(tool)]
    if names and not config.options.get("flattenSchemas"):
        warnings.append(
            f"has a union at the top of the input schema of {', '.join(names)}, for which model providers may refuse "
            'every request. Give its entry "flattenSchemas": true, or exclude the tool in toolFilters.'
        )
    return warnings


def _own_version(server: Server) -> str | None:
    """What it has called itself, which need not be its package's version."""
    version = ((server.offer.listing or {}).get("serverInfo") or {}).get("version")
    return version[:40] if isinstance(version, str) and version not in ("", "0") else None


class Toolboxes:
    """Get it with `gateway.service(Toolboxes)`."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._gateway = gateway = bundle.gateway
        self._source = ConfigSource(gateway)
        self.config_path = self._source.path
        """The toolbox config. It may not exist."""
        self._benches = Benches(bundle, self._source)
        self._meta_tools = MetaTools(bundle, self._benches)
        self._on_open: list[Callable[[str], None]] = []
        bundle.add_source(ToolboxSource(self._benches))
        bundle.provide(Benches, self._benches)
        bundle.provide(Taps, taps := Taps(gateway))
        self._orders = Orders(bundle, self._benches.pool, taps)
        bundle.add_lifespan(self._running)

    @property
    def _workbench(self) -> Workbench:
        return self._benches.of()

    def read_config(self, *, as_written: bool = False) -> list[ServerConfig]:
        """The servers as the files have them now, less those disabled. Raises `ConfigError`. Needs no started gateway.

        With `as_written`, no plugin has changed them, and a variable that is not set is no fault.
        """
        return self._source.read(self._source.document(), current_connection(), adapted=not as_written).servers

    def names_in_home(self) -> list[str]:
        """Those of the toolboxes and servers in the home's config, which a project's servers may clash with."""
        document = self._source.document()
        sections = (document.get(key) for key in ("toolboxes", "mcpServers", "servers", "context_servers"))
        return [name for section in sections if isinstance(section, dict) for name in section]

    def read_again(self) -> None:
        """Apply the config anew, for every session. Only a server that would now start differently is replaced."""
        self._benches.read_again()

    async def try_out(self, server: ServerConfig) -> list[Entry]:
        """Start a server beside any run of it, and end it again. Gives its tools and prompts, or raises `ToolError`."""
        return await self._benches.try_out(server)

    def config_of(self, server: str) -> ServerConfig | None:
        """That of the server with this full name, as it is for the client and user that the running code works for."""
        found = self._workbench.servers.get(server)
        return found.config if found else None

    def personal_servers(self) -> list[ServerConfig]:
        """Those that are switched on and take each user's own credentials, as the running gateway has them."""
        servers = (server.config for server in self._workbench.servers.values())
        return [
            each
            for each in servers
            if each.is_personal and each.is_for_users and not each.error and self._gateway.gate.is_server_on(each.name)
        ]

    async def filled_options(self, server: ServerConfig) -> JSON:
        """Its options, with their `references` read. Raises `ConfigError`."""
        try:
            return await References(self._gateway).fill(server, server.options)
        except ConfigError as error:
            raise ConfigError(f"{server.place}.{error}") from None

    def status(self, caller: Caller = _OWNER) -> list[JSON]:
        """Each server's `name`, `toolbox`, `open`, `state`, `tools`, `tokens` and `last_error`. Starts nothing."""
        rows = [self._row(server, caller) for server in self._benches.of(caller).servers.values()]
        return [row for row in rows if caller.permits is None or row["tools"]]

    def overview(self) -> list[JSON]:
        """The same for every entry, with the state that it has in any gateway on this home. That may be `disabled`.

        An entry that the config itself has off is `locked`.
        """
        rows = self.status()
        for row in rows:
            if row["tools"] is not None and not self._gateway.gate.is_server_on(row["name"]):
                tools = self._workbench.tools[row["name"]]  # what enabling it would bring
                row |= {"tools": len(tools), "tokens": sum(tool.tokens for tool in tools)}
        return overview(self._gateway, self.config_path, self._workbench.config, rows)

    def held_back(self, server: str) -> list[JSON]:
        """The tools that it offers and no client gets. Each has its `tool` and a `reason`."""
        return held_back_tools(self._workbench, server)

    def borrow_listings(self, only: Collection[str] | None = None) -> None:
        """Take each server's tools to be those that it has last listed, for whichever client and folder.

        It is for a command or a connection that shows the owner everything. It starts nothing.
        """
        for name, server in self._workbench.own.items():
            # A shared one's listing is other sessions' too.
            if server.state == "stopped" and not server.turns and (only is None or name in only):
                server.offer.borrow_newest()

    def rest_outdated(self) -> None:
        """End this connection's own idle runs of servers that have since listed other tools in another session."""
        for server in self._workbench.own.values():
            cache = server.offer.cache if server.peers and not (server.turns or server.calls) else None
            if cache and (newest := cache.read_newest()) and newest["tools"] != server.offer.items("tools"):
                server.rest("it has listed other tools in another session.")

    def log_lines(self, server: str, count: int) -> list[str]:
        """The end of a server's log."""
        return last_lines(self._gateway, self._label_of(server), count)

    def open_sessions(self) -> list[JSON]:
        """Those of every gateway on this home, as `kota status` has them."""
        return [session for each in running_gateways(self._gateway.home) for session in each.get("sessions", ())]

    async def restart(self, server: str) -> JSON:
        """In every gateway on this home. Gives how many `runs` were restarted, and their `errors`."""
        outcome = await asyncio.to_thread(restart_everywhere, self._gateway, self._label_of(server))
        if not outcome["runs"] and (own := self._workbench.servers.get(server)):  # so that its cached lists are new
            return await restart_all([own], even_if_unknown=True) | {"runs": 0}
        return outcome

    def _label_of(self, server: str) -> str:
        """The server of this name here, or else one that a session in a project has."""
        if config := self.config_of(server):
            return config.label
        rows = (row for each in running_gateways(self._gateway.home) for row in each["servers"])
        return next((label(server, row.get("project")) for row in rows if row["name"] == server), server)

    async def note_sign_in(self, server: ServerConfig) -> None:
        """No gateway on this home goes on counting it as failed."""
        await asyncio.to_thread(forgive_everywhere, self._gateway, server.label)

    def enable_entry(self, server: str) -> None:
        """Take `"disabled": true` out of a server's entry."""

        def enable(document: JSON) -> None:
            entry = reduce(getitem, self._workbench.config.disabled_entries[server], document)
            entry.pop("disabled", None)
            entry.pop("enabled", None)

        JsonFile(self.config_path).update(enable)

    async def refresh(self, names: Iterable[str] = ()) -> list[JSON]:
        """Connect to these servers or toolboxes, or to all, and renew the cache. Gives their status and `warnings`."""
        turns = asyncio.Semaphore(_REFRESHES_AT_A_TIME)

        async def renew(server: Server) -> JSON:
            async with turns:
                was_running, before = bool(server.peers), [server.offer.items(key) for key in LISTS]
                server.offer.forget_what_worked()
                with contextlib.suppress(ToolError):
                    peer = await server.peer(False)
                    if was_running:
                        await server.offer.learn(peer)
                if server.offer.cache and before != [server.offer.items(key) for key in LISTS]:
                    server.offer.cache.forget_variants()
                row = self._row(server, _OWNER) | {"warnings": _warnings(server)}
                if not was_running and not server.calls:
                    server.rest("it was started only to list its tools.")
                return row

        servers = self._workbench.servers
        chosen = [each.name for name in names for each in pick([s.config for s in servers.values()], name)]
        chosen = chosen or list(filter(self._gateway.gate.is_server_on, servers))
        return await asyncio.gather(*(renew(servers[name]) for name in dict.fromkeys(chosen)))

    def open(self, toolbox: str) -> None:
        """Mark a toolbox open, if there is one of this name. Its servers start when they are needed."""
        self._workbench.mark_open(toolbox)
        self._workbench.learn_for_listeners()

    def on_open(self, listener: Callable[[str], None]) -> None:
        """Have `listener` called with the name of each toolbox that is opened."""
        self._on_open.append(listener)

    def _opened(self, toolbox: str) -> None:
        for listener in self._on_open:
            listener(toolbox)

    def _facts(self) -> JSON:
        """For `kota status`. Each server's row is from the session in which it has got furthest."""
        furthest: dict[str, tuple[int, Server, Connection]] = {}
        for session in self._gateway.process.sessions.values():
            for connection in session.connections:
                for name, server in bench.own.items() if (bench := self._benches.of_connection(connection)) else ():
                    if (rank := BY_RANK.index(server.state)) < furthest.get(name, (len(BY_RANK),))[0]:
                        furthest[name] = rank, server, connection
        rows = {row["name"]: row for row in self.status()}
        if self._gateway.process.is_resident:  # its own variables are no client's, so what they lack is no fault
            rows = {name: row | {"state": "stopped", "last_error": None} for name, row in rows.items()}
            for run in (each for each in self._benches.pool.all_runs() if each.peers and each.config.name in rows):
                rows[run.config.name]["state"] = "running"
        for name, (_, server, connection) in furthest.items():
            with working_for(connection):
                rows[name] = self._row(server, _OWNER)
        return {
            "servers": list(rows.values()),
            "sessions": session_rows(self._gateway, self._benches),
            "orders": self._orders.outcomes,
        }

    def _row(self, server: Server, caller: Caller) -> JSON:
        tools, known = self._benches.of(caller).permitted_tools([server], caller), server.offer.listing is not None
        return {
            "name": server.config.name,
            "toolbox": server.config.toolbox,
            "open": self._workbench.is_open(server),
            "state": "running" if any(run.peers for run in self._workbench.runs_of(server)) else server.state,
            "tools": len(tools) if known else None,
            "tokens": sum(tool.tokens for tool in tools) if known else None,
            "last_error": server.last_error,
            "version": server.config.version or _own_version(server),
            "project": server.config.project and str(server.config.project.root),
        }

    def _apply(self, *, live: bool = True) -> None:
        self._benches.apply(self._source.document(live=live))
        self._meta_tools.set_mode(proxy=self._benches.config.proxy)

    @contextlib.asynccontextmanager
    async def _running(self) -> AsyncIterator[None]:
        self._bundle.watch(self.config_path, self._apply)
        try:
            self._apply(live=False)
        except KotaError as error:
            raise StartupError(str(error)) from None
        self._workbench.on_open.append(self._opened)  # only now is there a workbench that lasts
        status = StatusFile(self._gateway, self.config_path, self._facts)
        self._bundle.provide(StatusFile, status)
        self._orders.follow()
        self._gateway.service(Projects).on_change(self.read_again)
        self._gateway.gate.on_switch(self._benches.follow_switches)
        try:
            async with status.kept():
                yield
        finally:
            await self._benches.pool.close()
