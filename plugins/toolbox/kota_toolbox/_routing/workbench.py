"""All toolboxes: which are open, what their servers put in the catalog, and how an edit of the config applies."""

import asyncio
import time
from collections.abc import Callable, Iterable, MutableMapping
from functools import partial

from kota_core import JSON, Bundle, Call, Caller, Entry, Tool, ToolError
from kota_toolbox._config.servers import Config, ServerConfig, fingerprint, folders_of
from kota_toolbox._config.tool_filters import held_back
from kota_toolbox._routing.copies import Copies
from kota_toolbox._routing.entries import Entries
from kota_toolbox._routing.learning import Learning
from kota_toolbox._routing.tasks import Tasks
from kota_toolbox._routing.uris import Uris, app_uris
from kota_toolbox._upstream.persona import Persona
from kota_toolbox._upstream.roots import ClientRoots
from kota_toolbox._upstream.server import Server, as_told_to

_TOOLS_FRESH_SECONDS = 10
_RECONFIGURED_GRACE_SECONDS = 5


class Workbench:
    """As the owner has them. A user's is a `UsersBench`."""

    def __init__(self, bundle: Bundle, name_limit: int, uris: Uris, tasks: Tasks) -> None:
        self.gateway = bundle.gateway
        self.user: str | None = None
        self.idle_seconds: float | None = None
        self.config = Config(False, {})
        self.servers: dict[str, Server] = {}
        self.own: dict[str, Server] = {}
        """Those of `servers` that it runs itself."""
        self.tools: MutableMapping[str, list[Tool]] = {}
        self.opened: set[str] = set()
        self.with_uris: set[Server] = set()
        self.child_variables: dict[str, str] = {}
        self.only_server: str | None = None
        self.served_alone: set[str] = set()
        self.only_client: Call | None = None
        self.last_list: Call | None = None
        self.state_changed: Callable[[], None] = lambda: None
        self.on_open: list[Callable[[str], None]] = []
        self.client_roots = ClientRoots()
        self.copies = Copies()
        self.entries = Entries(name_limit, self._run_for, self.runs_of, uris, tasks)
        self.learning = Learning(self.is_open)
        self._bundle = bundle
        self._persona = Persona()
        self._leaving: dict[Server, asyncio.Task[None]] = {}

    def is_open(self, server: Server) -> bool:
        return server.config.toolbox in self.opened

    def host_of(self, server: Server) -> "Workbench":
        return self

    async def make_room(self, server: Server) -> None:
        """Wait until it may start."""

    def servers_of(self, toolbox: str) -> list[Server]:
        return [self.servers[each.name] for each in self.config.toolboxes[toolbox].servers if each.name in self.servers]

    def apply(self, config: Config) -> None:
        """Take a config. Only the servers whose way of starting has changed are replaced."""
        previous, self.own, self.servers, self.config = self.own, {}, {}, config
        self.opened = {
            name for name, box in config.toolboxes.items() if box.auto_open or name in self.opened or self.only_server
        }
        for wanted in (each for toolbox in config.toolboxes.values() for each in toolbox.servers):
            if self.only_server not in (None, wanted.name):
                continue
            if borrowed := self._borrowed(wanted):
                self.servers[wanted.name] = borrowed
                continue
            old = previous.get(wanted.name)
            if old and old.persona == self._persona and fingerprint(old.config) == fingerprint(wanted):
                old.config = wanted
                self.servers[wanted.name] = self.own[wanted.name] = previous.pop(wanted.name)
                continue
            self.servers[wanted.name] = self.own[wanted.name] = Server(self, wanted, self._persona, predecessor=old)
            if wanted.error:
                self.gateway.warn(wanted.error)
        for name, server in previous.items():
            self._leaving[server] = asyncio.create_task(self._retire(server))
            if name not in self.own or self.own[name].config.is_personal != server.config.is_personal:
                self.tools.pop(name, None)
                self._put(server, [])
        self._publish_all()

    def _borrowed(self, config: ServerConfig) -> Server | None:
        return None

    def _publish_all(self) -> None:
        self.with_uris = {server for server in self.own.values() if _has_uris(server)}
        self.entries.uris.survey(self.own.values())
        self._publish(self.own.values())
        self.learn_for_listeners()
        self.state_changed()

    def take_persona(self, persona: Persona) -> None:
        """From now on, be this client to the servers."""
        if persona != self._persona:
            self._persona = persona
            self.apply(self.config)

    def follow_switches(self) -> None:
        for server in self.own.values():
            if not self.gateway.gate.is_server_on(server.config.name):
                for run in self.runs_of(server):
                    run.spawn(self._rest_while_off(run))
        self.learn_for_listeners()

    async def _rest_while_off(self, server: Server) -> None:
        deadline = time.monotonic() + _RECONFIGURED_GRACE_SECONDS
        while server.state == "starting" or (server.calls and time.monotonic() < deadline):
            await asyncio.sleep(0.05)
        if not self.gateway.gate.is_server_on(server.config.name):
            server.rest("it was disabled.")

    def learn_for_listeners(self) -> None:
        """Clients that have their list will not ask again unless told, so list new servers unasked."""
        if self.last_list is not None:
            self.learn_open(self.last_list)

    async def _retire(self, server: Server) -> None:
        deadline = time.monotonic() + _RECONFIGURED_GRACE_SECONDS
        try:
            while server.calls and time.monotonic() < deadline:
                await asyncio.sleep(0.05)
            await self.copies.stop(server, "its config changed.")
        finally:
            del self._leaving[server]

    async def close(self) -> None:
        servers = [*self.own.values(), *self._leaving]
        await asyncio.gather(*(self.copies.stop(each, "KOTA is stopping.") for each in servers))

    def mark_open(self, toolbox: str) -> None:
        if toolbox not in self.opened and toolbox in self.config.toolboxes:
            self.opened.add(toolbox)
            self._publish(each for each in self.servers_of(toolbox) if each.config.name in self.own)
            self.state_changed()
            for listener in self.on_open:
                listener(toolbox)

    def note_client(self, call: Call) -> None:
        """With one client, what a server says between calls can only be for that one, once it has been greeted."""
        if self.gateway.endpoint == "stdio" and call.from_client and call.method != "initialize":
            self.only_client = call

    def runs_of(self, server: Server) -> list[Server]:
        return [server, *self.copies.of(server)]

    async def _run_for(self, server: Server, call: Call) -> Server:
        if server.config.is_personal and server.user != call.caller.user:  # whatever has led the call here
            raise ToolError(f"{server.config.name} runs for someone else, and nothing was sent to it.")
        self.note_client(call)
        if call.method == "tools/call" and not (call.caller.endpoint and call.caller.endpoint.server):
            self.mark_open(server.config.toolbox)
        if not self.copies.enabled:
            return server
        return await self.copies.for_call(server, call, partial(Server, self, server.config, main=server))

    def offer_changed(self, server: Server, announce: str | None) -> None:
        if server.main is not server and server.state == "running" and server.offer.listing:
            server.main.offer.store(server.offer.listing, announce)  # what a copy adds as it runs must be callable
        elif server.main is not server and server.main.offer.is_from_cache and server.offer.listing:
            server.main.offer.store_learned(server.offer.listing)
        if self.own.get(server.config.name) is not server:
            return
        if announce:  # nothing differs, but the server says that clients should look again
            if self.is_open(server) or server.config.name in self.served_alone:
                self.gateway.notify(announce, source=server.config.name, users=_audience(server))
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
                self.gateway.notify(method, {**params, "uri": exposed}, users=_audience(server))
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
                self.gateway.notify("notifications/tools/list_changed", source=name, users=_audience(server))

    def _put(self, server: Server, entries: list[Entry]) -> None:
        if server.config.is_personal:
            self._bundle.publish_for(self.user, f"server {server.config.name}", entries)
        else:
            self._bundle.publish(f"server {server.config.name}", entries)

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
        is_narrowed = (
            server.config.options.get("toolFilters", ["*"]) != ["*"] or "toolOverrides" in server.config.options
        )
        if is_narrowed or not any(run.peers for run in self.runs_of(server)):
            return False
        return len(self.permitted_tools([server], caller)) == len(server.offer.items("tools"))

    def roots_changed(self) -> None:
        self.client_roots.forget()
        # With several clients, each call finds out for itself whether a server holds its roots.
        for server in () if self.copies.enabled else self.servers.values():
            if server.follows_roots and (peer := server.peers.get(False)):
                peer.notify("notifications/roots/list_changed")

    def learn_open(self, call: Call) -> dict[Server, asyncio.Task[None]]:
        servers = filter(self.is_open, self.offered_to(call.caller))
        return self.learn(servers, call, in_turn=False)

    def learn(self, servers: Iterable[Server], call: Call, *, in_turn: bool) -> dict[Server, asyncio.Task[None]]:
        return self.learning.begin(servers, stateless=call.stateless, in_turn=in_turn)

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


def _audience(server: Server) -> list[str | None] | None:
    return [server.user] if server.config.is_personal else None


def _has_uris(server: Server) -> bool:
    return bool(server.offer.items("resources") or server.offer.items("resourceTemplates") or app_uris(server))
