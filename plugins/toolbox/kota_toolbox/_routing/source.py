"""The toolboxes as the full gateway's source: what a list waits for, and how a name that is not listed is found."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from weakref import WeakKeyDictionary

from kota_core import JSON, Call, Caller, Endpoint, Entry, ProtocolError, Rule, Source, ToolError, current_user, wire
from kota_toolbox._names import may_name
from kota_toolbox._routing import skills
from kota_toolbox._routing.alone import Alone
from kota_toolbox._routing.benches import Benches
from kota_toolbox._routing.entries import CONNECT, RESOURCE_METHODS, SKILL_METHODS
from kota_toolbox._routing.instructions import instructions
from kota_toolbox._routing.tasks import leading_on
from kota_toolbox._routing.uris import app_uris
from kota_toolbox._routing.withheld import withheld
from kota_toolbox._upstream.listing import LISTS
from kota_toolbox._upstream.persona import APPS, TASKS
from kota_toolbox._upstream.server import Server

FIRST_LIST_SECONDS = 10


class ToolboxSource(Source):
    def __init__(self, benches: Benches) -> None:
        self._benches = benches
        self._alone = Alone(benches)
        self._waited_until: WeakKeyDictionary[Server, float] = WeakKeyDictionary()

    def capabilities(self, *, stateless: bool) -> JSON:
        if not (servers := self._benches.of().servers):
            return {}
        extensions = {APPS: {}, **skills.extension(servers.values())}
        if stateless:
            return {"extensions": {**extensions, TASKS: {}}}
        return {"extensions": extensions, "tasks": {"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}}

    def instructions(self, caller: Caller) -> str:
        return instructions(self._benches.of(caller), caller)

    def servers(self) -> Mapping[str, Sequence[str]]:
        off = {name: (f"{name.replace('/', '__', 1)}__",) for name in self._benches.config.disabled_entries}
        known: dict[str, tuple[str, ...]] = {}
        for each in (server for config in self._benches.configs() for server in config.servers):
            known[each.name] = tuple(dict.fromkeys([*known.get(each.name, ()), *each.prefixes]))
        return off | known

    def withheld(self, name: str) -> list[Rule]:
        return list(withheld(self._benches.of(Caller(user=current_user())), name))

    def front(self, endpoint: Endpoint) -> Alone:
        return self._alone

    def notified(self, method: str, params: JSON) -> None:
        self._benches.of().notified(method, params)

    def admit(self) -> None:
        self._benches.of()

    async def prepare(self, call: Call) -> None:
        workbench = self._benches.of(call.caller)
        workbench.note_client(call)
        workbench.last_list = call
        workbench.start_ahead(call)
        # Each server is waited for once, so that one that never answers delays one list and no more.
        now, waits = time.monotonic(), []
        for server, learning in workbench.learn_open(call).items():
            if server.missing:  # it has answered, and its user may have connected since
                self._waited_until.pop(server, None)
            if (left := self._waited_until.setdefault(server, now + FIRST_LIST_SECONDS) - now) > 0:
                waits.append(asyncio.wait([learning], timeout=left))
        await asyncio.gather(*waits)
        key = next((key for key, (method, _, _) in LISTS.items() if method == call.method), "tools")
        await workbench.refresh_for_list(workbench.offered_to(call.caller), key)
        workbench.entries.uris.shown()
        self._benches.of().entries.uris.shown()

    async def discover(self, call: Call, timeout: float) -> Sequence[str]:
        # One that has failed before is tried again, but not waited for.
        workbench = self._benches.of(call.caller)
        learning = workbench.learn(workbench.offered_to(call.caller), call, in_turn=True)
        if fresh := [task for server, task in learning.items() if not server.failures]:
            await asyncio.wait(fresh, timeout=timeout)
        pending = [server.config.name for server, task in learning.items() if not task.done() and not server.failures]
        return pending if call.caller.permits is None else ["some servers"][: len(pending)]

    async def find(self, call: Call) -> Entry | None:
        if call.method.startswith("tasks/"):
            return self._benches.of().entries.tasks.find(call)
        if call.method == "skills/list":
            return leading_on("skills", self._list_skills)
        completes = call.params["ref"]["type"] if call.method == "completion/complete" else None
        about = call.params["ref"] if completes else call.params
        if call.method in ("tools/call", "prompts/get") or completes == "ref/prompt":
            return await self._find_named(call, about["name"])
        if call.method in RESOURCE_METHODS or completes:
            return await self._find_resource(call, str(about.get("uri")))
        return None

    async def _list_skills(self, call: Call) -> JSON:
        if call.params.get("cursor"):
            raise ProtocolError(wire.INVALID_PARAMS, "params.cursor: KOTA's lists come whole, and have no cursor.")
        await self.prepare(call)
        return {"skills": await skills.list_all(self._benches.of(call.caller), call)}

    async def _find_named(self, call: Call, name: str) -> Entry | None:
        """The name may be of a server that is unknown, or whose cached listing is out of date."""
        workbench, is_tool = self._benches.of(call.caller), call.method == "tools/call"
        offered = workbench.offered_to(call.caller)
        candidates = [server for server in offered if may_name(server.config.prefix, name)]
        failures = await workbench.bring_up_to_date(candidates, call)
        if not set(candidates).issubset(self._benches.of(call.caller).offered_to(call.caller)):
            return await self._find_named(call, name)  # an edit of the config has replaced one meanwhile
        for server in candidates:
            tools = workbench.tools.get(server.config.name, ())
            for entry in tools if is_tool else workbench.host_of(server).entries.others(server, listed=False):
                if name == entry.name or name in entry.aliases:
                    return entry
        if is_tool:
            for server in (each for each in candidates if each.user is not None):
                if (own_name := name.removeprefix(server.config.prefix)) == CONNECT or server.awaits_user:
                    return workbench.entries.stand_in(server, own_name)
            # An app calls its server's tools by their own names.
            with_uris = (each for each in offered if each in workbench.host_of(each).with_uris)
            apps = (each for each in with_uris if workbench.is_open(each) and app_uris(each))
            own = [tool for tool in workbench.permitted_tools(apps, call.caller) if tool.original_name == name]
            own = [tool for tool in own if tool.is_for("app")]
            if len(own) == 1:
                return own[0]
            is_bare = call.parent is None and len(candidates) == 1 and not candidates[0].config.prefix
            if is_bare and workbench.judges_unlisted_names(candidates[0], call.caller):
                return workbench.host_of(candidates[0]).entries.unlisted_tool(candidates[0], name)
        if failures and call.caller.permits is None and any(server.config.prefix for server in candidates):
            raise ToolError("\n".join(failures))
        return None

    async def _find_resource(self, call: Call, uri: str) -> Entry | None:
        workbench = self._benches.of(call.caller)
        if (found := workbench.entries.uris.route(uri)) is None:
            await self.prepare(call)
            found = workbench.entries.uris.route(uri)
        with_skills = skills.servers_with_skills(workbench, call) if found is None else []
        is_skills = uri.startswith("skill:") or call.method in SKILL_METHODS
        if with_skills and is_skills:  # a client may know a skill from an earlier session, or from instructions
            await skills.list_all(workbench, call)
            found = workbench.entries.uris.route(uri)
        if found is None:
            # Unlisted, and never linked: it can be read if only one server could have it.
            opened = filter(workbench.is_open, workbench.offered_to(call.caller))
            able = [each for each in opened if each.offer.capability("resources") is not None]
            scheme = uri.partition(":")[0] + ":"
            alike = [s for s in able if any(each["uri"].startswith(scheme) for each in s.offer.items("resources"))]
            if scheme == "skill:" or (is_skills and call.caller.permits is None):
                alike = with_skills or alike
            # For a scoped caller the scheme must be the server's, or a glob meant for tools would admit any URI.
            if len(possible := alike or (able if call.caller.permits is None else [])) != 1:
                return None
            found = possible[0], uri
        return workbench.host_of(found[0]).entries.resource(*found, {"uri": uri})
