"""The methods that the gateway answers itself. Every other request goes down the call path."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from functools import partial

from kota_core._call import Call
from kota_core._entries import Caller, Kind, Tool
from kota_core._errors import INVALID_PARAMS, METHOD_NOT_FOUND, ProtocolError, ToolError
from kota_core._gate import DEFAULT_VIEW, FilterContext
from kota_core._gateway import Gateway
from kota_core._json import JSON
from kota_core._path import error_result
from kota_core._server import protocol
from kota_core._server.exchange import Exchange
from kota_core._tools.functions import import_off_loop

_MOST_QUERY_CHARACTERS = 10_000
_MOST_SUBSCRIPTIONS = 1000


def respond(exchange: Exchange) -> Awaitable[JSON]:
    method, gateway = exchange.method, exchange.session.server.gateway
    if method in (protocol.HANDSHAKE_ONLY if exchange.stateless else protocol.STATELESS_ONLY):
        raise ProtocolError(METHOD_NOT_FOUND, f"Method not found in this version of the protocol: {method}")
    call = Call(gateway, method, exchange.params, exchange.caller, exchange)
    if method == "tools/call" and exchange.headers is not None:
        return _call_with_headers(call, exchange.headers)
    own = _METHODS.get(method)
    return own(exchange, call) if own else gateway._path.run(call)


async def resume_elsewhere(exchange: Exchange) -> JSON:
    """Answer the retry of a call that is not parked here."""
    call = Call(exchange.session.server.gateway, exchange.method, exchange.params, exchange.caller, exchange)
    if (result := await call.on_replica(exchange.params["requestState"].split(":")[1])) is None:
        raise ProtocolError(INVALID_PARAMS, "params.requestState is used up or has expired. Call anew.")
    return result


async def _call_with_headers(call: Call, headers: dict[str, str]) -> JSON:
    tool = call.gateway._catalog.reachable["tool"].get(str(call.params.get("name")))
    if tool is None:
        try:
            await call.gateway._path.resolve(call)
        except ToolError as error:
            return error_result(str(error))
        tool = call.entry
    if isinstance(tool, Tool) and tool._mirrors_headers and call.gateway.gate.permits(tool, call.caller):
        inbound = await import_off_loop("mcp.shared.inbound")
        if refusal := inbound.validate_mcp_param_headers(tool.definition["inputSchema"], call.arguments, headers):
            raise ProtocolError(refusal.code, refusal.message)
    return await call.gateway._path.run(call)


async def _initialize(exchange: Exchange, call: Call) -> JSON:
    session, asked = exchange.session, call.params.get("protocolVersion")
    capabilities = call.params.get("capabilities")
    session.capabilities = capabilities if isinstance(capabilities, dict) else {}
    session.server.listeners.add(session.announce)
    version = asked if asked in protocol.HANDSHAKE_VERSIONS else protocol.HANDSHAKE_VERSIONS[-1]
    return {"protocolVersion": version, "serverInfo": session.server.info, **_introduction(call)}


async def _discover(_: Exchange, call: Call) -> JSON:
    return {"supportedVersions": list(protocol.STATELESS_VERSIONS), **_introduction(call)}


def _introduction(call: Call) -> JSON:
    # Fixed, because the handshake never waits for an upstream to say what it can do.
    capabilities: JSON = {
        "tools": {"listChanged": True},
        "prompts": {"listChanged": True},
        "resources": {"listChanged": True, "subscribe": True},
        "completions": {},
        "logging": {},
    }
    for source in call.gateway._sources():
        for key, value in source.capabilities(stateless=call.stateless).items():
            capabilities[key] = {**capabilities.get(key, {}), **value}
    instructions = _instructions(call.gateway, call.caller)
    return {"capabilities": capabilities, **({"instructions": instructions} if instructions else {})}


def _instructions(gateway: Gateway, caller: Caller) -> str:
    bundles = [bundle for bundle in gateway._loader.active.values() if bundle._unavailable is None]
    if caller.permits is not None:
        bundles = [each for each in bundles if any(gateway.gate.permits(entry, caller) for entry in each._entries)]
    paragraphs = [text for bundle in bundles for text in bundle._instructions]
    return "\n\n".join(filter(None, paragraphs + [source.instructions(caller) for source in gateway._sources()]))


async def _ping(_: Exchange, __: Call) -> JSON:
    return {}


async def _set_level(exchange: Exchange, call: Call) -> JSON:
    if call.params.get("level") not in protocol.LOG_LEVELS:
        raise ProtocolError(INVALID_PARAMS, f"params.level: expected one of {', '.join(protocol.LOG_LEVELS)}.")
    exchange.session.log_level = call.params["level"]
    return {}


async def _prepare(call: Call) -> None:
    if call.params.get("cursor"):
        raise ProtocolError(INVALID_PARAMS, "params.cursor: KOTA's lists come whole, and have no cursor.")
    await call.gateway._prepare(call)


async def _list_tools(exchange: Exchange, call: Call) -> JSON:
    options = exchange.session.options
    # `_meta` is the only place where some SDKs let a client add to a list request.
    places = (call.params, call.params.get("_meta") or {})
    asked = next((place for place in places if place.get("query") or place.get("task_type")), options)
    query, task_type = asked.get("query") or None, asked.get("task_type") or None
    for key, value in (("query", query), ("task_type", task_type)):
        if value is not None and not (isinstance(value, str) and len(value) <= _MOST_QUERY_CHARACTERS):
            raise ProtocolError(
                INVALID_PARAMS, f"{key}: expected a string of up to {_MOST_QUERY_CHARACTERS} characters."
            )
    await _prepare(call)
    view = options.get("view") or DEFAULT_VIEW
    context = FilterContext(query=query, task_type=task_type, view=view, caller=call.caller)
    selection = await call.gateway.gate.get_available_tools(context)
    tools = [tool.definition if call.stateless else tool._handshake_definition for tool in selection.tools.values()]
    return {"tools": tools, "_metadata": selection.metadata, "_meta": selection.metadata}


async def _list(kind: Kind, key: str, _: Exchange, call: Call) -> JSON:
    await _prepare(call)
    return {key: [entry.definition for entry in call.gateway._listed(kind, call.caller).values()]}


async def _subscribe(exchange: Exchange, call: Call) -> JSON:
    session, uri = exchange.session, call.params.get("uri")
    if len(session.subscriptions) >= _MOST_SUBSCRIPTIONS:
        raise ProtocolError(INVALID_PARAMS, f"A client may have {_MOST_SUBSCRIPTIONS} subscriptions. End some.")
    result = await session.server.subscribe(call)
    if uri in session.subscriptions:
        session.server.unsubscribe(uri)
    session.subscriptions.add(str(uri))
    return result


async def _unsubscribe(exchange: Exchange, call: Call) -> JSON:
    if (uri := str(call.params.get("uri"))) in exchange.session.subscriptions:
        exchange.session.subscriptions.remove(uri)
        exchange.session.server.unsubscribe(uri)
    return {}


async def _listen(exchange: Exchange, call: Call) -> JSON:
    server, wanted = exchange.session.server, call.params.get("notifications")
    asked_uris = (wanted.get("resourceSubscriptions") or []) if isinstance(wanted, dict) else None
    if not isinstance(wanted, dict) or not isinstance(asked_uris, list) or len(asked_uris) > _MOST_SUBSCRIPTIONS:
        raise ProtocolError(
            INVALID_PARAMS, f"params.notifications: expected an object, with up to {_MOST_SUBSCRIPTIONS} URIs."
        )
    granted: JSON = {flag: True for flag in protocol.LISTEN_FLAGS.values() if wanted.get(flag) is True}
    tag = {protocol.SUBSCRIPTION_KEY: exchange.id}
    uris: list[str] = []

    def announce(message: JSON) -> None:
        method, params = message["method"], message["params"]
        if protocol.LISTEN_FLAGS.get(method) in granted or (
            method == protocol.RESOURCE_UPDATED and params["uri"] in uris
        ):
            exchange.notify(method, {**params, "_meta": {**params.get("_meta", {}), **tag}})

    try:
        for uri in asked_uris:
            with contextlib.suppress(ProtocolError):  # the acknowledgement leaves out what cannot be had
                await server.subscribe(Call(call.gateway, "resources/subscribe", {"uri": uri}, call.caller, exchange))
                uris.append(uri)
        acknowledged = {**granted, "resourceSubscriptions": uris} if uris else granted
        exchange.notify("notifications/subscriptions/acknowledged", {"notifications": acknowledged, "_meta": tag})
        server.listeners.add(announce)
        until_cancelled: asyncio.Future[JSON] = server.loop.create_future()
        return await until_cancelled
    finally:
        server.listeners.discard(announce)
        for uri in uris:
            server.unsubscribe(uri)


_METHODS: dict[str, Callable[[Exchange, Call], Awaitable[JSON]]] = {
    "initialize": _initialize,
    "server/discover": _discover,
    "ping": _ping,
    "logging/setLevel": _set_level,
    "tools/list": _list_tools,
    "prompts/list": partial(_list, "prompt", "prompts"),
    "resources/list": partial(_list, "resource", "resources"),
    "resources/templates/list": partial(_list, "template", "resourceTemplates"),
    "resources/subscribe": _subscribe,
    "resources/unsubscribe": _unsubscribe,
    "subscriptions/listen": _listen,
}
