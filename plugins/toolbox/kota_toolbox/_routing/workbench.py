"""The toolboxes as one scope has them: which are open, and what their servers put in its catalog."""

import asyncio
from collections import ChainMap
from collections.abc import Callable, Iterable, MutableMapping

from kota_core import JSON, Bundle, Call, Caller, Connection, Entry, Tool, ToolError, wire
from kota_toolbox._config.servers import Config, folders_of
from kota_toolbox._config.settings import ToolboxSettings
from kota_toolbox._config.tool_filters import held_back
from kota_toolbox._routing.entries import Entries
from kota_toolbox._routing.habits import Habits
from kota_toolbox._routing.learning import Learning
from kota_toolbox._routing.tasks import Tasks
from kota_toolbox._routing.uris import Uris, UsersUris, app_uris
from kota_toolbox._upstream.direct import DirectClient
from kota_toolbox._upstream.persona import Persona
from kota_toolbox._upstream.pool import Pool
from kota_toolbox._upstream.resuming import was_running
from kota_toolbox._upstream.server import Scope, Server, as_told_to

_TOOLS_FRESH_SECONDS = 10
# The client's other entries list first, or the start would take their processor.
_AHEAD_SECONDS = 0.2


class Workbench:
    """A user's has runs only of the servers that take their own credentials. It borrows the rest from `common`."""

    def __init__(
        self, bundle: Bundle, pool: Pool, settings: ToolboxSettings, scope: Scope, common: "Workbench | None" = None
    ) -> None:
        self.gateway = bundle.gateway
        self.scope, self.connection = scope, scope.connection
        self.idle_seconds = settings.user_idle if common else None
        self.config = Config(False, {})
        self.servers: dict[str, Server] = {}
        self.own: dict[str, Server] = {}
        """Those of `servers` that run for its scope."""
        self.tools: MutableMapping[str, list[Tool]] = ChainMap({}, common.tools) if common else {}
        self.opened: set[str] = set(scope.connection.kept.get("toolboxes", ()) if scope.connection else ())
        self.called: set[str] = set()
        self.named_alone: dict[str, tuple[object, dict[tuple[str, str], Entry]]] = {}
        self.with_uris: set[Server] = set()
        self.child_variables: dict[str, str] = common.child_variables if common else {}
        self.only_server: str | None = None
        self.served_alone: set[str] = set()
        self.only_client: Call | None = None
        self.direct = DirectClient() if scope.connection and scope.connection.is_direct else None
        self.last_list: Call | None = None
        self.on_open: list[Callable[[str], None]] = []
        self.client_roots = pool.client_roots
        self.make_room, self.runs_of = pool.make_room, pool.runs_of
        uris, tasks = (UsersUris(common.entries.uris), common.entries.tasks) if common else (Uris(), Tasks())
        self.entries: Entries = Entries(settings.name_limit, self.run_for, self.runs_of, uris, tasks)
        self.learning = Learning(self.is_open)
        folder = scope.connection.origin.folder if scope.connection else None
        self.persona = Persona(folder=str(folder) if folder else None)
        self._bundle = bundle
        self._pool = pool
        self._common = common
        self._has_started_ahead = False

    def state_changed(self) -> None:
        self.gateway.process.changed()

    def is_open(self, server: Server) -> bool:
        return server.config.toolbox in self.opened

    def host_of(self, server: Server) -> "Workbench":
        return self._common if self._common and server.user is None else self

    def servers_of(self, toolbox: str) -> list[Server]:
        return [self.servers[each.name] for each in self.config.toolboxes[toolbox].servers if each.name in self.servers]

    def apply(self, config: Config, why: str = "its config changed.") -> None:
        """Take a config. Only the servers whose way of starting has changed are replaced."""
        previous, self.own, self.servers, self.config = self.own, {}, {}, config
        opened = (self._common or self).opened
        self.opened = {
            name for name, box in config.toolboxes.items() if box.auto_open or name in opened or self.only_server
        }
        for wanted in (each for toolbox in config.toolboxes.values() for each in toolbox.servers):
            if self._common and not wanted.is_personal:
                self.servers[wanted.name] = self._common.servers[wanted.name]
            elif self.only_server in (None, wanted.name):
                self.servers[wanted.name] = self.own[wanted.name] = self._pool.take(self, wanted, self.persona)
                # A resident's own variables are no client's, and what they lack is no fault.
                if wanted.error and (self.connection or not self.gateway.process.is_resident):
                    self.gateway.warn(wanted.error)
        for name, server in previous.items():
            if name not in self.own:
                self._pool.release(name, self, why)
            if name not in self.own or self.own[name].config.is_personal != server.config.is_personal:
                self.tools.pop(name, None)
                self.named_alone.pop(name, None)
                self._put(server, [])
        self._publish_all()

    def replace(self, server: Server) -> None:
        """For a run that has outdated credentials. All that it has learned by them goes too."""
        if server.offer.cache:
            server.offer.cache.forget()
            server.offer.cache = None
        name = server.config.name
        self.servers[name] = self.own[name] = self._pool.take(self, server.config, server.persona, anew=True)
        self._publish_all()

    def _publish_all(self) -> None:
        self.with_uris = {server for server in self.own.values() if _has_uris(server)}
        self.entries.uris.survey(self.own.values())
        self._publish(self.own.values())
        self.learn_for_listeners()
        self.state_changed()

    def take_persona(self, persona: Persona) -> None:
        """From now on, be this client to the servers."""
        if persona != self.persona:
            self.persona = persona
            self.apply(self.config)

    def learn_for_listeners(self) -> None:
        """Clients that have their list will not ask again unless told, so list new servers unasked."""
        if self.last_list is not None:
            self.learn_open(self.last_list)

    def mark_open(self, toolbox: str) -> None:
        if toolbox not in self.opened and toolbox in self.config.toolboxes:
            self.opened.add(toolbox)
            if self.connection:
                self.connection.keep("toolboxes", sorted(self.opened))
            self._publish(each for each in self.servers_of(toolbox) if each.config.name in self.own)
            self.state_changed()
            for listener in self.on_open:
                listener(toolbox)
        if self._common:
            self._common.mark_open(toolbox)

    def start_ahead(self, call: Call) -> None:
        """At a client's first list: the servers that it usually calls here, and those that were running for it.

        Under `--server`, also one that may have something to say unasked.
        """
        if (connection := self.connection) is None or self._has_started_ahead or not call.from_client:
            return
        self._has_started_ahead, usual = True, Habits(self.gateway.cache_dir, connection).usual()
        for server in self.offered_to(call.caller):
            is_wanted = server.config.name in usual or (self.direct and server.offer.may_push)
            if server.may_start and (is_wanted or was_running(connection, server.config.name)):
                server.roots.latest = server.roots.latest or call
                server.spawn(_start_soon(server, call.stateless))

    def note_client(self, call: Call) -> None:
        """With one client, what a server says between calls can only be for that one, once it has been greeted."""
        if self.direct and call.method == "initialize":
            self.direct.greeting = call
        elif self.connection and call.from_client and call.method not in ("initialize", wire.NOTIFY_METHOD):
            self._note_ready(call)

    def _note_ready(self, call: Call) -> None:
        self.only_client = call
        if self.direct:
            self.direct.note_ready(call)

    def notified(self, method: str, params: JSON) -> None:
        if method == "notifications/roots/list_changed":
            self._roots_changed()
        elif self.direct and method == "notifications/initialized" and (greeting := self.direct.greeting):
            self._note_ready(self.only_client or greeting)
            if any(server.offer.may_push for server in self.servers.values()):
                self.start_ahead(greeting)
        elif self.direct and method == "logging/setLevel":
            self.direct.log_level = params["level"]
            for server in self.servers.values():
                if server.host is self and (peer := server.peers.get(False)):
                    server.subscriptions.ask_for_logs(peer)

    async def run_for(self, server: Server, call: Call) -> Server:
        if server.config.is_personal and server.user != call.caller.user:  # whatever has led the call here
            raise ToolError(f"{server.config.name} runs for someone else, and nothing was sent to it.")
        if call is not self.only_client:
            self.note_client(call)
        if call.method == "tools/call" and not (call.caller.endpoint and call.caller.endpoint.server):
            self.mark_open(server.config.toolbox)
        self.called.add(server.config.name)
        return await self._pool.for_call(server, call) if server.turns else server

    def offer_changed(self, server: Server, announce: str | None) -> None:
        if self.own.get(server.config.name) is not server:
            return
        if announce:  # nothing differs, but the server says that clients should look again
            if self.is_open(server) or server.config.name in self.served_alone:
                self.gateway.notify(announce, source=server.config.name, users=self._audience(server))
            return
        if server in self.with_uris or _has_uris(server):
            self.with_uris.add(server)
            self.entries.uris.survey(self.own.values())
            self._publish(self.with_uris)
        else:
            self._publish([server])
        self.state_changed()

    def task_call(self, server: Server, task_id: str) -> Call | None:
        return self.entries.tasks.call_of(server, task_id)

    def heard(self, server: Server, method: str, params: JSON) -> bool:
        if method == "notifications/resources/updated":
            if isinstance(uri := params.get("uri"), str):
                exposed = self.entries.uris.expose(server.main, uri)
                self.gateway.notify(
                    method, {**params, "uri": exposed}, source=server.config.name, users=self._audience(server)
                )
        elif method.startswith("notifications/tasks"):
            self.entries.tasks.heard(server, method, params)
        else:
            return False
        return True

    def _publish(self, servers: Iterable[Server]) -> None:
        for server in servers:
            name, is_open = server.config.name, self.is_open(server)
            about = server.config.options.get("description") or self.config.toolboxes[server.config.toolbox].description
            before = [tool.definition for tool in self.tools.get(name, ())] if name in self.served_alone else None
            for own, slip in held_back(server.config, server.offer.items("tools")):
                server.warn(f"does not offer {own} until you correct {slip}.")
            self.tools[name] = self.entries.tools(server, about, listed=is_open and not self.config.proxy)
            self._put(server, [*self.tools[name], *self.entries.others(server, listed=is_open)])
            # The catalog announces only what the full gateway lists.
            if before not in (None, [tool.definition for tool in self.tools[name]]) and (
                self.config.proxy or not is_open
            ):
                self.gateway.notify("notifications/tools/list_changed", source=name, users=self._audience(server))

    def _put(self, server: Server, entries: list[Entry]) -> None:
        if audience := self._audience(server):
            self._bundle.publish_for(audience[0], f"server {server.config.name}", entries)
        else:
            self._bundle.publish(f"server {server.config.name}", entries)

    def _audience(self, server: Server) -> list[str | Connection | None] | None:
        """Who has this run from this workbench, unless everyone has."""
        if self.connection:
            return [self.connection]
        return [server.user] if server.config.is_personal else None

    def offered_to(self, caller: Caller, servers: Iterable[Server] | None = None) -> list[Server]:
        """Those that are switched on, that are not kept from the caller, and that its endpoint does not leave out."""
        endpoint, among = caller.endpoint, self.servers.values() if servers is None else servers
        among = (each for each in among if caller.user is None or each.config.is_for_users)
        on = (each for each in among if self.gateway.gate.is_server_on(each.config.name, caller))
        return [s for s in on if endpoint is None or endpoint.reaches_server(s.config.name, folders_of(s.config))]

    def usable_servers(self, servers: Iterable[Server], caller: Caller) -> list[Server]:
        """Those that the caller may know of. A scoped one knows only where it may use something."""
        offered = self.offered_to(caller, servers)
        return offered if caller.permits is None else [s for s in offered if self.permitted_tools([s], caller)]

    def permitted_tools(self, servers: Iterable[Server], caller: Caller) -> list[Tool]:
        tools = (tool for server in servers for tool in self.tools.get(server.config.name, ()))
        return [tool for tool in tools if self.gateway.gate.permits(tool, caller)]

    def judges_unlisted_names(self, server: Server, caller: Caller) -> bool:
        """Whether names that it does not list may be left for it to judge.

        Not once any of its tools is denied: a server may take another spelling of a name for the same tool.
        """
        return any(run.peers for run in self.runs_of(server)) and self.gives_every_tool(server, caller)

    def gives_every_tool(self, server: Server, caller: Caller) -> bool:
        if server.config.options.get("toolFilters", ["*"]) != ["*"] or "toolOverrides" in server.config.options:
            return False
        return len(self.permitted_tools([server], caller)) == len(server.offer.items("tools"))

    def _roots_changed(self) -> None:
        self.client_roots.forget(self.connection)
        # Of a shared server, each call finds out for itself whether it holds its roots.
        for server in self.servers.values():
            if server.follows_roots and not server.turns and (peer := server.peers.get(False)):
                peer.notify("notifications/roots/list_changed")

    def learn_open(self, call: Call) -> dict[Server, asyncio.Task[None]]:
        servers = filter(self.is_open, self.offered_to(call.caller))
        return self.learn(servers, call, in_turn=False)

    def learn(self, servers: Iterable[Server], call: Call, *, in_turn: bool) -> dict[Server, asyncio.Task[None]]:
        under_way: dict[Server, asyncio.Task[None]] = {}
        for server in servers:
            under_way |= self.host_of(server).learning.begin([server], stateless=call.stateless, in_turn=in_turn)
        return under_way

    async def refresh_for_list(self, servers: list[Server], key: str) -> None:
        for server in servers:
            server.offer.refresh_if_older(key, _TOOLS_FRESH_SECONDS if key == "tools" else 0)
        await asyncio.gather(*(each.offer.settled() for each in servers if each.offer.is_refreshing))

    async def bring_up_to_date(self, servers: Iterable[Server], call: Call) -> list[str]:
        """Start these servers, which refreshes their listings. Returns the errors of those that fail."""
        self.note_client(call)

        async def update(server: Server) -> str | None:
            try:
                await server.peer(call.stateless)
            except ToolError as error:
                return as_told_to(call.caller, str(error))
            server.offer.refresh_if_older("tools", 1)
            await server.offer.settled()
            return None

        return list(filter(None, await asyncio.gather(*map(update, servers))))


async def _start_soon(server: Server, stateless: bool) -> None:
    await asyncio.sleep(_AHEAD_SECONDS)
    await server.peer(stateless)


def _has_uris(server: Server) -> bool:
    return bool(server.offer.items("resources") or server.offer.items("resourceTemplates") or app_uris(server))
