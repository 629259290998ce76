"""All toolboxes: which are open, what their servers put in the catalog, and how an edit of the config applies."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence

from kota_core import JSON, Bundle, Call, Caller, Entry, Source, Tool, ToolError
from kota_toolbox import _eras
from kota_toolbox._config import Config
from kota_toolbox._entries import Entries
from kota_toolbox._learning import Learning
from kota_toolbox._listing import LISTS
from kota_toolbox._names import may_name
from kota_toolbox._server import Server
from kota_toolbox._uris import app_uris

FIRST_LIST_SECONDS = 10
_TOOLS_FRESH_SECONDS = 10
_RESOURCE_METHODS = ("resources/read", "resources/subscribe", "resources/unsubscribe")
_RECONFIGURED_GRACE_SECONDS = 5


class Workbench(Source):
    def __init__(self, bundle: Bundle, name_limit: int) -> None:
        self.gateway = bundle.gateway
        self.config = Config(False, {})
        self.servers: dict[str, Server] = {}
        self.tools: dict[str, list[Tool]] = {}
        self.opened: set[str] = set()
        self.child_variables: dict[str, str] = {}
        self.only_client: Call | None = None
        self.state_changed: Callable[[], None] = lambda: None
        self.on_open: list[Callable[[str], None]] = []
        self._bundle = bundle
        self._entries = Entries(name_limit, self._used)
        self._learning = Learning(self.is_open)
        self._waited_until: dict[Server, float] = {}
        self._listed_in_era: bool | None = None
        self._with_uris: set[Server] = set()
        self._leaving: dict[Server, asyncio.Task[None]] = {}

    def is_open(self, server: Server) -> bool:
        return server.config.toolbox in self.opened

    def servers_of(self, toolbox: str) -> list[Server]:
        return [self.servers[config.name] for config in self.config.toolboxes[toolbox].servers]

    def apply(self, config: Config) -> None:
        """Take a config. Only the servers whose way of starting has changed are replaced."""
        previous, self.servers, self.config = self.servers, {}, config
        self.opened = {name for name, box in config.toolboxes.items() if box.auto_open or name in self.opened}
        for wanted in (each for toolbox in config.toolboxes.values() for each in toolbox.servers):
            old = previous.get(wanted.name)
            if old and old.config._fingerprint == wanted._fingerprint:
                old.config = wanted
                self.servers[wanted.name] = previous.pop(wanted.name)
                continue
            self.servers[wanted.name] = Server(self, wanted, predecessor=old)
            if wanted.error:
                self.gateway.warn(wanted.error)
        for name, server in previous.items():
            self._waited_until.pop(server, None)
            self._leaving[server] = asyncio.create_task(self._retire(server))
            if name not in self.servers:
                self.tools.pop(name, None)
                self._bundle.publish(f"server {name}", ())
        self._with_uris = {server for server in self.servers.values() if _has_uris(server)}
        self._entries.uris.survey(self.servers.values())
        self._publish(self.servers.values())
        self.learn_for_listeners()
        self.state_changed()

    def learn_for_listeners(self) -> None:
        """Clients that have their list will not ask again unless told, so list new servers unasked."""
        if self._listed_in_era is not None:
            self._learn_open(self._listed_in_era)

    async def _retire(self, server: Server) -> None:
        deadline = time.monotonic() + _RECONFIGURED_GRACE_SECONDS
        try:
            while server.calls and time.monotonic() < deadline:
                await asyncio.sleep(0.05)
            await server.stop("its config changed.")
        finally:
            del self._leaving[server]

    async def close(self) -> None:
        await asyncio.gather(*(each.stop("KOTA is stopping.") for each in [*self.servers.values(), *self._leaving]))

    def mark_open(self, toolbox: str) -> None:
        if toolbox not in self.opened and toolbox in self.config.toolboxes:
            self.opened.add(toolbox)
            self._publish(self.servers_of(toolbox))
            self.state_changed()
            for listener in self.on_open:
                listener(toolbox)

    def _note_client(self, call: Call) -> None:
        """With one client, what a server says between calls can only be for that one."""
        if self.gateway.endpoint == "stdio" and call.from_client:
            self.only_client = call

    def _used(self, server: Server, call: Call) -> None:
        self._note_client(call)
        self.mark_open(server.config.toolbox)

    def offer_changed(self, server: Server, announce: str | None) -> None:
        if self.servers.get(server.config.name) is not server:
            return
        if announce:  # nothing differs, but the server says that clients should look again
            if self.is_open(server):
                self.gateway.notify(announce)
            return
        if server in self._with_uris or _has_uris(server):
            self._with_uris.add(server)
            self._entries.uris.survey(self.servers.values())
            self._publish(self._with_uris)
        else:
            self._publish([server])
        self.state_changed()

    def task_call(self, server: Server, task_id: str) -> Call | None:
        return self._entries.tasks.call_of(server, task_id)

    def heard(self, server: Server, method: str, params: JSON) -> bool:
        if method == "notifications/resources/updated":
            if isinstance(uri := params.get("uri"), str):
                self.gateway.notify(method, {**params, "uri": self._entries.uris.expose(server, uri)})
        elif method.startswith("notifications/tasks"):
            self._entries.tasks.heard(server, method, params)
        else:
            return False
        return True

    def _publish(self, servers: Iterable[Server]) -> None:
        for server in servers:
            name, is_open = server.config.name, self.is_open(server)
            about = server.config.options.get("description") or self.config.toolboxes[server.config.toolbox].description
            self.tools[name] = self._entries.tools(server, about, listed=is_open and not self.config.proxy)
            self._bundle.publish(f"server {name}", [*self.tools[name], *self._entries.others(server, listed=is_open)])

    def capabilities(self, *, stateless: bool) -> JSON:
        apps: JSON = {_eras.APPS: {}} if self.servers else {}
        if stateless or not apps:
            return {"extensions": {**apps, _eras.TASKS: {}}} if apps else {}
        return {"extensions": apps, "tasks": {"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}}

    def instructions(self, caller: Caller) -> str:
        paragraphs = []
        if any(name not in self.opened or self.config.proxy for name in self.config.toolboxes):
            paragraphs.append("Toolboxes hold more tools: see workbench_list_toolboxes.")
        for server in self.servers.values():
            if self.is_open(server) and (text := self.instructions_of(server, caller)):
                prefix = server.config.prefix
                paragraphs.append(f"# {server.config.name} (its tools begin with {prefix})\n{text}" if prefix else text)
        return "\n\n".join(paragraphs)

    def instructions_of(self, server: Server, caller: Caller) -> str:
        text: str = server.offer.listing["instructions"] if server.offer.listing else ""
        return text if text and (caller.permits is None or self.permitted_tools([server], caller)) else ""

    def permitted_tools(self, servers: Iterable[Server], caller: Caller) -> list[Tool]:
        tools = (tool for server in servers for tool in self.tools.get(server.config.name, ()))
        return [tool for tool in tools if self.gateway.gate.permits(tool, caller)]

    def notified(self, method: str, params: JSON) -> None:
        if method == "notifications/roots/list_changed":
            for server in self.servers.values():
                if server.config.options.get("roots") == "client" and (peer := server.peers.get(False)):
                    peer.notify(method)

    async def prepare(self, call: Call) -> None:
        self._note_client(call)
        self._listed_in_era = call.stateless
        # Each server is waited for once, so that one that never answers delays one list and no more.
        now, waits = time.monotonic(), []
        for server, learning in self._learn_open(call.stateless).items():
            if (left := self._waited_until.setdefault(server, now + FIRST_LIST_SECONDS) - now) > 0:
                waits.append(asyncio.wait([learning], timeout=left))
        await asyncio.gather(*waits)
        key = next((key for key, (method, _, _) in LISTS.items() if method == call.method), "tools")
        for server in self.servers.values():
            server.offer.refresh_if_older(key, _TOOLS_FRESH_SECONDS if key == "tools" else 0)
        await asyncio.gather(*(each.offer.settled() for each in self.servers.values() if each.offer.is_refreshing))
        self._entries.uris.shown()

    def _learn_open(self, stateless: bool) -> dict[Server, asyncio.Task[None]]:
        return self._learning.begin(filter(self.is_open, self.servers.values()), stateless=stateless, in_turn=False)

    async def discover(self, call: Call, timeout: float) -> Sequence[str]:
        # One that has failed before is tried again, but not waited for.
        learning = self._learning.begin(self.servers.values(), stateless=call.stateless, in_turn=True)
        if fresh := [task for server, task in learning.items() if not server.failures]:
            await asyncio.wait(fresh, timeout=timeout)
        pending = [server.config.name for server, task in learning.items() if not task.done() and not server.failures]
        return pending if call.caller.permits is None else ["some servers"][: len(pending)]

    async def find(self, call: Call) -> Entry | None:
        if call.method.startswith("tasks/"):
            return self._entries.tasks.find(call)
        completes = call.params["ref"]["type"] if call.method == "completion/complete" else None
        about = call.params["ref"] if completes else call.params
        if call.method in ("tools/call", "prompts/get") or completes == "ref/prompt":
            return await self._find_named(call, about["name"])
        if call.method in _RESOURCE_METHODS or completes:
            return await self._find_resource(call, str(about.get("uri")))
        return None

    async def _find_named(self, call: Call, name: str) -> Entry | None:
        """The name may be of a server that is unknown, or whose cached listing is out of date."""
        candidates = [server for server in self.servers.values() if may_name(server.config.prefix, name)]
        failures = await self.bring_up_to_date(candidates, call)
        for server in candidates:
            is_tool = call.method == "tools/call"
            for entry in (
                self.tools.get(server.config.name, ()) if is_tool else self._entries.others(server, listed=False)
            ):
                if name == entry.name or name in entry.aliases:
                    return entry
        if call.method == "tools/call":
            # An app calls its server's tools by their own names.
            apps = (server for server in self._with_uris if self.is_open(server) and app_uris(server))
            own = [tool for tool in self.permitted_tools(apps, call.caller) if tool.original_name == name]
            if len(own) == 1:
                return own[0]
            if call.parent is None and len(candidates) == 1 and self._is_transparent(candidates[0], call.caller):
                return self._entries.unlisted_tool(candidates[0], name)
        if failures and call.caller.permits is None and any(server.config.prefix for server in candidates):
            raise ToolError("\n".join(failures))
        return None

    def _is_transparent(self, server: Server, caller: Caller) -> bool:
        """Whether names that it does not list may be left for it to judge.

        Not once any of its tools is denied: a server may take another spelling of a name for the same tool.
        """
        if server.config.prefix or server.config.options.get("toolFilters", ["*"]) != ["*"] or not server.peers:
            return False
        return len(self.permitted_tools([server], caller)) == len(server.offer.items("tools"))

    async def bring_up_to_date(self, servers: Iterable[Server], call: Call) -> list[str]:
        """Start these servers, which refreshes their listings. Returns the errors of those that fail."""

        self._note_client(call)

        async def update(server: Server) -> str | None:
            try:
                await server.peer(call.stateless)
            except ToolError as error:
                return str(error)
            server.offer.refresh_if_older("tools", 1)
            await server.offer.settled()
            return None

        return list(filter(None, await asyncio.gather(*map(update, servers))))

    async def _find_resource(self, call: Call, uri: str) -> Entry | None:
        if (found := self._entries.uris.route(uri)) is None:
            await self.prepare(call)
            found = self._entries.uris.route(uri)
        if found is None:
            # Unlisted, and never linked: it can be read if only one server could have it.
            able = [s for s in self.servers.values() if self.is_open(s) and s.offer.capability("resources") is not None]
            scheme = uri.partition(":")[0] + ":"
            alike = [s for s in able if any(each["uri"].startswith(scheme) for each in s.offer.items("resources"))]
            # For a scoped caller the scheme must be the server's, or a glob meant for tools would admit any URI.
            if len(possible := alike or (able if call.caller.permits is None else [])) != 1:
                return None
            found = possible[0], uri
        return self._entries.resource(*found, {"uri": uri})


def _has_uris(server: Server) -> bool:
    return bool(server.offer.items("resources") or server.offer.items("resourceTemplates") or app_uris(server))
