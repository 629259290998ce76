"""A server's listing as catalog entries, whose handlers translate names on the way in and URIs on the way out.

With `alone`, an entry keeps the catalog's name, by which guards know it, and translates nothing that its client sees.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from kota_core import JSON, Call, Entry, NotConnected, ProtocolError, Tool, ToolError, wire
from kota_toolbox._config.overrides import overridden, with_fixed
from kota_toolbox._config.servers import folders_of
from kota_toolbox._config.tool_filters import admitted
from kota_toolbox._names import exposed_name
from kota_toolbox._routing.staleness import check_current
from kota_toolbox._routing.tasks import Tasks
from kota_toolbox._routing.uris import Uris, is_skill, with_app_uris
from kota_toolbox._upstream.relay import Check, relay
from kota_toolbox._upstream.server import Server, as_told_to
from kota_toolbox._upstream.subscriptions import holder_of
from kota_toolbox._upstream.unions import flattened

CONNECT = "connect"
SKILL_METHODS = ("skills/get", "resources/directory/read")
RESOURCE_METHODS = ("resources/read", "resources/subscribe", "resources/unsubscribe", *SKILL_METHODS)
_FRESH_SECONDS = 60


class Entries:
    """`run_for` gives the run of a server that must take a call, and `runs_of` all of them."""

    def __init__(
        self,
        name_limit: int,
        run_for: Callable[[Server, Call], Awaitable[Server]],
        runs_of: Callable[[Server], list[Server]],
        uris: Uris,
        tasks: Tasks,
    ) -> None:
        self.uris = uris
        self.tasks = tasks
        self._name_limit = name_limit
        self._run_for = run_for
        self._runs_of = runs_of

    def tools(self, server: Server, description: str, *, listed: bool, alone: bool = False) -> list[Tool]:
        config, expose = server.config, partial(self.uris.expose, server)
        trusted = config.options.get("trustAnnotations", "url" not in config.options)
        common = {**origin_of(server), "source_description": description}
        tools, overrides = [], config.options.get("toolOverrides", {})
        taken = {tool["name"] for tool in server.offer.items("tools")} if overrides else ()
        for tool in admitted(config, server.offer.items("tools")):
            own, check = tool["name"], _check_of(server, tool)
            tool = flattened(tool) if config.options.get("flattenSchemas") else tool
            tool = overridden(tool, override, taken) if (override := overrides.get(own, {})) else tool
            name = exposed_name(config.prefix, shown := tool["name"], self._name_limit)
            # Rules that were written for its old name go on holding.
            old = name if shown == own else exposed_name(config.prefix, own, self._name_limit)
            unspelled = (exposed_name(config.prefix, each, self._name_limit, spelled=False) for each in (shown, own))
            others = (config.prefix + shown, old, config.prefix + own, *unspelled)
            fixed = override.get("arguments") or {}
            needs_task = tool.get("execution", {}).get("taskSupport") == "required"
            is_trusted = trusted or "readOnlyHint" in override.get("annotations", ())
            tools.append(
                Tool(
                    name=name,
                    definition=tool if alone else {**with_app_uris(tool, expose), "name": name},
                    handler=partial(self._call_tool, server, own, needs_task, alone, fixed, check),
                    as_sent=partial(with_fixed, fixed=fixed) if fixed else None,
                    aliases=tuple(dict.fromkeys(each for each in others if each != name)),
                    original_name=own,
                    renamed=None if shown == own else shown,
                    listed=listed,
                    read_only=is_trusted and tool.get("annotations", {}).get("readOnlyHint") is True,
                    **common,
                )
            )
        is_unconnected = server.missing is not None and server.offer.listing is None
        return [self.stand_in(server, CONNECT, listed=listed, alone=alone)] if is_unconnected else tools

    def stand_in(self, server: Server, own: str, *, listed: bool = False, alone: bool = False) -> Tool:
        """A tool that only leads its user to connect the server. A call of a real one is then looked up again."""

        async def connect(call: Call) -> JSON:
            try:
                await server.peer(call.stateless)
            except NotConnected:
                raise
            except ToolError as error:
                raise ToolError(as_told_to(call.caller, str(error))) from None
            if own != CONNECT:
                raise ToolError(f"{server.config.name} has just been connected, and nothing was run. Call it again.")
            return {"content": [{"type": "text", "text": f"{server.config.name} is connected. List its tools again."}]}

        name = exposed_name(server.config.prefix, own, self._name_limit)
        about = f"Connect the user's own account at {server.config.name}. Its tools appear after that."
        return Tool(
            name=name,
            definition={"name": own if alone else name, "description": about, "inputSchema": {"type": "object"}},
            handler=connect,
            original_name="",
            renamed=own,
            listed=listed,
            read_only=True,
            **origin_of(server),
        )

    def unlisted_tool(self, server: Server, own: str, *, alone: bool = False) -> Tool:
        return Tool(
            name=server.config.prefix + own,
            original_name=own,
            definition={"name": own, "inputSchema": {"type": "object"}},
            handler=partial(self._call_tool, server, own, False, alone, {}, None),
            listed=False,
            **origin_of(server),
        )

    def others(self, server: Server, *, listed: bool, alone: bool = False) -> list[Entry]:
        """Its prompts, resources and templates."""

        def entry(kind: Any, item: JSON, key: str, name: str, aliases: tuple[str, ...] = ()) -> Entry:
            field, check = "uri", None
            if kind == "prompt":
                field, check = "name", _check_of(server, item)
            return Entry(
                kind=kind,
                name=name,
                definition=item if alone else {**item, key: name},
                handler=partial(self._relay, server, field, item[key], alone, check),
                aliases=aliases,
                original_name=item[key],
                listed=listed,
                read_only=True,
                **origin_of(server),
            )

        prefix, entries = server.config.prefix, []
        for item in server.offer.items("prompts"):
            name = exposed_name(prefix, item["name"], self._name_limit)
            aliases = prefix + item["name"], exposed_name(prefix, item["name"], self._name_limit, spelled=False)
            entries.append(entry("prompt", item, "name", name, tuple(dict.fromkeys(aliases))))
        for item in server.offer.items("resourceTemplates"):
            entries.append(
                entry("template", item, "uriTemplate", self.uris.expose_template(server, item["uriTemplate"]))
            )
        for item in server.offer.items("resources"):
            entries.append(entry("resource", item, "uri", self.uris.expose(server, item["uri"])))
        return entries

    def resource(self, server: Server, own: str, definition: JSON, *, alone: bool = False) -> Entry:
        """One that its server does not list."""
        return Entry(
            kind="resource",
            name=self.uris.name_of(server, own) if alone else definition["uri"],
            definition=definition,
            handler=partial(self._relay, server, "uri", own, alone, None),
            original_name=own,
            listed=False,
            read_only=True,
            **origin_of(server),
        )

    async def _call_tool(
        self, server: Server, own: str, needs_task: bool, alone: bool, fixed: JSON, check: Check | None, call: Call
    ) -> JSON:
        run = await self._run_for(server, call)
        server.offer.refresh_if_older("tools", _FRESH_SECONDS)
        params = {**call.params, "name": own}
        if fixed:
            params["arguments"] = with_fixed(call.arguments, await run.references.fill(server.config, fixed))
        result = await relay(run, call, params, needs_task=needs_task, check=check)
        if not alone:
            self.uris.expose_in_result(server, result)
        if "task" in result or "taskId" in result:
            self.tasks.record(run, call, result, self.uris)
        return result

    async def _relay(self, server: Server, field: str, own: str, alone: bool, check: Check | None, call: Call) -> JSON:
        if call.method == "resources/unsubscribe":
            for run in self._runs_of(server):
                await run.subscriptions.remove(own, holder_of(call))
            return {}
        if call.method == "completion/complete":
            if server.offer.capability("completions") is None and not alone:
                return {"completion": {"values": []}}  # KOTA has announced completions on behalf of all
            params = {**call.params, "ref": {**call.params["ref"], field: own}}
            return await relay(await self._run_for(server, call), call, params)
        if call.method in SKILL_METHODS and not alone and not server.offer.serves(call.method):
            raise ProtocolError(wire.INVALID_PARAMS, f"{server.config.name} does not offer {call.method}.")
        result = await relay(await self._run_for(server, call), call, {**call.params, field: own}, check=check)
        if call.method == "resources/directory/read":
            return self._directory(server, result, own, alone, call)
        if call.method == "skills/get" and not alone and is_skill(result.get("skill")):
            return {**result, "skill": self.uris.expose_skill(server, result["skill"])}
        if not alone:
            self.uris.expose_in_result(server, result)
            self.uris.expose_in_contents(server, result, own, call.entry.name)
        elif call.method == "resources/subscribe":
            self.uris.expose(server, own)  # so that its end, which comes under the catalog's name, finds the server
        return result

    def may_read(self, server: Server, own: str, call: Call) -> bool:
        return call.gateway.gate.permits(self.resource(server, own, {"uri": own}, alone=True), call.caller)

    def _directory(self, server: Server, result: JSON, own: str, alone: bool, call: Call) -> JSON:
        if not isinstance(children := result.get("resources"), list):
            return result
        children = [each for each in children if isinstance(each, dict) and isinstance(each.get("uri"), str)]
        children = [each for each in children if self.may_read(server, each["uri"], call)]
        if not alone:
            children = [
                {**each, "uri": self.uris.expose_in(server, each["uri"], own, call.entry.name)} for each in children
            ]
        return {**result, "resources": children}


def _check_of(server: Server, listed: JSON) -> Check:
    return Check(server.offer.listing, partial(check_current, server, server.offer.listing, listed))


def origin_of(server: Server) -> dict[str, Any]:
    config = server.config
    return {
        "source": config.name,
        "source_instructions": server.offer.instructions,
        "prefixes": config.prefixes,
        "folders": folders_of(config),
        "private": config.is_personal,
        "for_users": config.is_for_users,
    }
