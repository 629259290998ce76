"""The methods that the gateway answers itself. Every other request goes down the call path."""

from collections.abc import Awaitable, Callable
from functools import partial
from weakref import WeakKeyDictionary

from kota_core import wire
from kota_core._base.errors import ProtocolError
from kota_core._base.imports import import_off_loop
from kota_core._base.json import JSON, encode_json
from kota_core._model.call import Call
from kota_core._model.entries import Entry
from kota_core._server import introduction, lists, protocol, subscriptions
from kota_core._server.exchange import Exchange

_mirrors_headers: WeakKeyDictionary[Entry, bool] = WeakKeyDictionary()


def respond(exchange: Exchange) -> Awaitable[JSON]:
    method, server = exchange.method, exchange.session.server
    if method in (protocol.HANDSHAKE_ONLY if exchange.stateless else protocol.STATELESS_ONLY):
        raise ProtocolError(wire.METHOD_NOT_FOUND, f"Method not found in this version of the protocol: {method}")
    call = Call(server.gateway, method, exchange.params, exchange.caller, exchange)
    if method == "tools/call" and exchange.headers is not None:
        return server.path.run(call, partial(_check_mirrored_arguments, exchange.headers))
    own = _METHODS.get(method)
    return own(exchange, call) if own else server.path.run(call)


async def resume_elsewhere(exchange: Exchange) -> JSON:
    """Answer the retry of a call that is not parked here."""
    call = Call(exchange.session.server.gateway, exchange.method, exchange.params, exchange.caller, exchange)
    if (result := await call.on_replica(exchange.params["requestState"].split(":")[1])) is None:
        raise ProtocolError(wire.INVALID_PARAMS, "params.requestState is used up or has expired. Call anew.")
    return result


async def _check_mirrored_arguments(headers: dict[str, str], call: Call) -> None:
    tool = call.entry
    if (mirrors := _mirrors_headers.get(tool)) is None:
        mirrors = _mirrors_headers[tool] = b'"x-mcp-header"' in encode_json(tool.definition)
    if mirrors and call.gateway.gate.permits(tool, call.caller):
        inbound = await import_off_loop("mcp.shared.inbound")
        if refusal := inbound.validate_mcp_param_headers(tool.definition["inputSchema"], call.arguments, headers):
            raise ProtocolError(refusal.code, refusal.message)


async def _ping(_: Exchange, __: Call) -> JSON:
    return {}


async def _set_level(exchange: Exchange, call: Call) -> JSON:
    if call.params.get("level") not in protocol.LOG_LEVELS:
        raise ProtocolError(wire.INVALID_PARAMS, f"params.level: expected one of {', '.join(protocol.LOG_LEVELS)}.")
    exchange.session.log_level = call.params["level"]
    return {}


_METHODS: dict[str, Callable[[Exchange, Call], Awaitable[JSON]]] = {
    "initialize": introduction.initialize,
    "server/discover": introduction.discover,
    "ping": _ping,
    wire.DESCRIBE_METHOD: lambda exchange, call: exchange.session.server.path.describe(call),
    "logging/setLevel": _set_level,
    "tools/list": lists.list_tools,
    "prompts/list": partial(lists.list_others, "prompt", "prompts"),
    "resources/list": partial(lists.list_others, "resource", "resources"),
    "resources/templates/list": partial(lists.list_others, "template", "resourceTemplates"),
    "resources/subscribe": subscriptions.subscribe,
    "resources/unsubscribe": subscriptions.unsubscribe,
    "subscriptions/listen": subscriptions.listen,
}
