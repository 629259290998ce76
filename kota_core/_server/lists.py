"""Answering the four list requests."""

from kota_core import wire
from kota_core._base.errors import ProtocolError
from kota_core._base.json import JSON
from kota_core._model.call import Call
from kota_core._model.callers import Endpoint
from kota_core._model.entries import Entry, Kind
from kota_core._model.filters import FilterContext
from kota_core._server.exchange import Exchange
from kota_core._server.server import Server

_MOST_QUERY_CHARACTERS = 10_000


async def list_tools(exchange: Exchange, call: Call) -> JSON:
    server, endpoint = exchange.session.server, call.caller.endpoint or Endpoint()
    if endpoint.server:
        return {"tools": _definitions(await _entries(server, "tool", call), call)}
    # `_meta` is the only place where some SDKs let a client add to a list request.
    places = (call.params, call.params.get("_meta") or {})
    standing = {"query": endpoint.query, "task_type": endpoint.task_type}
    asked = next((place for place in places if place.get("query") or place.get("task_type")), standing)
    query, task_type = asked.get("query") or None, asked.get("task_type") or None
    for key, value in (("query", query), ("task_type", task_type)):
        if value is not None and not (isinstance(value, str) and len(value) <= _MOST_QUERY_CHARACTERS):
            problem = f"{key}: expected a string of up to {_MOST_QUERY_CHARACTERS} characters."
            raise ProtocolError(wire.INVALID_PARAMS, problem)
    await _prepare(server, call)
    context = FilterContext(query=query, task_type=task_type, view=endpoint.view, caller=call.caller)
    selection = await call.gateway.gate.get_available_tools(context)
    tools = _definitions(list(selection.tools.values()), call)
    return {"tools": tools, "_metadata": selection.metadata, "_meta": selection.metadata}


async def list_others(kind: Kind, key: str, exchange: Exchange, call: Call) -> JSON:
    return {key: [entry.definition for entry in await _entries(exchange.session.server, kind, call)]}


async def _prepare(server: Server, call: Call) -> None:
    if call.params.get("cursor"):
        raise ProtocolError(wire.INVALID_PARAMS, "params.cursor: KOTA's lists come whole, and have no cursor.")
    await server.path.prepare(call)


async def _entries(server: Server, kind: Kind, call: Call) -> list[Entry]:
    await _prepare(server, call)
    if not (call.caller.endpoint and call.caller.endpoint.server):
        return list(server.filters.listed(kind, call.caller).values())
    entries = await server.path.single_servers().entries(call)
    return [entry for entry in entries if entry.kind == kind and server.filters.permits(entry, call.caller)]


def _definitions(tools: list[Entry], call: Call) -> list[JSON]:
    definitions = [tool.definition for tool in tools]
    return (
        definitions
        if call.stateless
        else [_for_handshake(each) if "outputSchema" in each else each for each in definitions]
    )


def _for_handshake(definition: JSON) -> JSON:
    """Handshake-era clients refuse a whole list over one output schema that is not an object's."""
    if definition["outputSchema"].get("type") == "object":
        return definition
    return {key: value for key, value in definition.items() if key != "outputSchema"}
