"""The requests that only describe what is on offer. They run nothing, and so do not take the call path."""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from kota_core import wire
from kota_core._api.call import Call, Handler
from kota_core._api.callers import Endpoint
from kota_core._api.entries import Entry, Kind
from kota_core._api.filters import FilterContext, Tools
from kota_core._base.errors import KotaError, ProtocolError, ToolError
from kota_core._base.json import JSON
from kota_core._base.version import VERSION
from kota_core._dispatch.gate import Gate
from kota_core._dispatch.path import CallPath
from kota_core._dispatch.registry import Registry

SERVER_INFO = {"name": "kota", "title": "KOTA", "version": VERSION}
_MOST_QUERY_CHARACTERS = 10_000
_APPS = "io.modelcontextprotocol/ui"


class Lists:
    def __init__(
        self, registry: Registry, gate: Gate, path: CallPath, apply_edits: Callable[[], Awaitable[None]]
    ) -> None:
        self._registry = registry
        self._gate = gate
        self._path = path
        self._apply_edits = apply_edits
        self.handlers: dict[str, Handler] = {
            "tools/list": self._tools,
            "prompts/list": partial(self._others, "prompt", "prompts"),
            "resources/list": partial(self._others, "resource", "resources"),
            "resources/templates/list": partial(self._others, "template", "resourceTemplates"),
            wire.DESCRIBE_METHOD: self._describe,
        }

    async def introduction(self, call: Call) -> JSON:
        """What a client is told first: who answers, what it can do, and how to use it."""
        endpoint = call.caller.endpoint or Endpoint()
        self._gate.switches.check(endpoint)
        if front := self._path.front_of(call):
            return await front.introduce(call)
        # Fixed, because the handshake never waits for an upstream to say what it can do.
        capabilities: JSON = {
            "tools": {"listChanged": True},
            "prompts": {"listChanged": True},
            "resources": {"listChanged": True, "subscribe": True},
            "completions": {},
            "logging": {},
        }
        for source in self._registry.sources:
            for key, value in source.capabilities(stateless=call.stateless).items():
                capabilities[key] = {**capabilities.get(key, {}), **value}
        # Without the endpoint's query, which would have the handshake wait for a ranking.
        context = FilterContext(task_type=endpoint.task_type, view=endpoint.view, caller=call.caller)
        try:
            listed: Tools = (await self._gate.get_available_tools(context)).tools
        except KotaError:  # the list will say what is wrong with the endpoint
            listed = {}
        instructions = self._gate.instructions(listed, call.caller)
        return {"serverInfo": SERVER_INFO, "capabilities": capabilities, "instructions": instructions}

    async def _tools(self, call: Call) -> JSON:
        endpoint = call.caller.endpoint or Endpoint()
        if front := self._path.front_of(call):
            return {"tools": _definitions(await self._entries("tool", call), call), **front.list_fields(call)}
        # `_meta` is the only place where some SDKs let a client add to a list request.
        places = (call.params, call.params.get("_meta") or {})
        standing = {"query": endpoint.query, "task_type": endpoint.task_type}
        asked = next((place for place in places if place.get("query") or place.get("task_type")), standing)
        query, task_type = asked.get("query") or None, asked.get("task_type") or None
        for key, value in (("query", query), ("task_type", task_type)):
            if value is not None and not (isinstance(value, str) and len(value) <= _MOST_QUERY_CHARACTERS):
                problem = f"{key}: expected a string of up to {_MOST_QUERY_CHARACTERS} characters."
                raise ProtocolError(wire.INVALID_PARAMS, problem)
        await self._prepare(call)
        context = FilterContext(query=query, task_type=task_type, view=endpoint.view, caller=call.caller)
        selection = await self._gate.get_available_tools(context)
        # Servers are told that their client has apps. One that has none would show a model their buttons' tools.
        extensions = call.capabilities.get("extensions")
        has_apps = not call.from_client or (isinstance(extensions, dict) and _APPS in extensions)
        tools = _definitions((each for each in selection.tools.values() if has_apps or each.is_for("model")), call)
        return {"tools": tools, "_metadata": selection.metadata, "_meta": selection.metadata}

    async def _others(self, kind: Kind, key: str, call: Call) -> JSON:
        items, front = [entry.definition for entry in await self._entries(kind, call)], self._path.front_of(call)
        return {key: items, **(front.list_fields(call) if front else {})}

    async def _describe(self, call: Call) -> JSON:
        call.method = "tools/call"
        try:
            await self._path.look_up(call)
        except ToolError as error:
            raise ProtocolError(wire.INTERNAL_ERROR, call.gateway.secrets.redact(str(error))) from None
        self._path.check_access(call)
        return {"tool": call.entry.definition}

    async def _entries(self, kind: Kind, call: Call) -> Iterable[Entry]:
        await self._prepare(call)
        if (front := self._path.front_of(call)) is None:
            return self._gate.listed(kind, call.caller).values()
        offered = {entry.name: entry for entry in await front.entries(call) if entry.kind == kind}
        return self._gate.permitted(offered, call.caller).values()

    async def _prepare(self, call: Call) -> None:
        """Bring the catalog up to date."""
        if call.params.get("cursor"):
            raise ProtocolError(wire.INVALID_PARAMS, "params.cursor: KOTA's lists come whole, and have no cursor.")
        await self._apply_edits()
        self._gate.switches.check(call.caller.endpoint)
        for source in () if self._path.front_of(call) else self._registry.sources:
            await source.prepare(call)


def _definitions(tools: Iterable[Entry], call: Call) -> list[JSON]:
    if call.stateless:
        return [tool.definition for tool in tools]
    return [_for_handshake(each) if "outputSchema" in (each := tool.definition) else each for tool in tools]


def _for_handshake(definition: JSON) -> JSON:
    """Handshake-era clients refuse a whole list over one output schema that is not an object's."""
    if definition["outputSchema"].get("type") == "object":
        return definition
    return {key: value for key, value in definition.items() if key != "outputSchema"}
