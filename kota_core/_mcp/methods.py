"""The methods that are about the connection itself. Every other is a list, or goes down the call path."""

from collections.abc import Awaitable, Callable

from kota_core import wire
from kota_core._api.call import Call
from kota_core._base.errors import ProtocolError
from kota_core._base.json import JSON, encode_json
from kota_core._mcp import protocol, subscriptions
from kota_core._mcp.client import MOST_KEPT_BYTES
from kota_core._mcp.exchange import Exchange

_LONGEST_NAME = 200


def respond(exchange: Exchange) -> Awaitable[JSON]:
    method, hub = exchange.method, exchange.client.hub
    if method in (protocol.HANDSHAKE_ONLY if exchange.stateless else protocol.STATELESS_ONLY):
        raise ProtocolError(wire.METHOD_NOT_FOUND, f"Method not found in this version of the protocol: {method}")
    call = Call(hub.gateway, method, exchange.params, exchange.caller, exchange)
    own = _METHODS.get(method)
    return own(exchange, call) if own else hub.lists.handlers.get(method, hub.path.run)(call)


async def _initialize(exchange: Exchange, call: Call) -> JSON:
    client, asked, capabilities = exchange.client, call.params.get("protocolVersion"), call.params.get("capabilities")
    if len(encode_json(capabilities)) > MOST_KEPT_BYTES:
        raise ProtocolError(wire.INVALID_PARAMS, f"params.capabilities: expected up to {MOST_KEPT_BYTES} bytes.")
    exchange.capabilities = capabilities if isinstance(capabilities, dict) else {}
    exchange.client_info = _worth_keeping(call.params.get("clientInfo"))
    client.introduce(exchange.client_info, exchange.capabilities)
    version = asked if asked in wire.HANDSHAKE_VERSIONS else wire.HANDSHAKE_VERSIONS[-1]
    introduction = await client.hub.lists.introduction(call)
    client.hub.listen(client.announce, call)
    return {"protocolVersion": version, **introduction}


def _worth_keeping(client_info: object) -> JSON:
    """An honest one can be large too, since it may hold its icons. So it is cut, and not refused."""
    if not isinstance(client_info, dict):
        return {}
    if len(encode_json(client_info)) <= MOST_KEPT_BYTES:
        return client_info
    names = {key: client_info.get(key) for key in ("name", "title", "version")}
    return {key: text[:_LONGEST_NAME] for key, text in names.items() if isinstance(text, str)}


async def _discover(exchange: Exchange, call: Call) -> JSON:
    introduction = await exchange.client.hub.lists.introduction(call)
    signature = {wire.SERVER_INFO_KEY: introduction.pop("serverInfo")}
    meta = {**introduction.get("_meta", {}), **signature}
    return {"supportedVersions": list(wire.STATELESS_VERSIONS), **introduction, "_meta": meta}


async def _ping(_: Exchange, __: Call) -> JSON:
    return {}


async def _set_level(exchange: Exchange, call: Call) -> JSON:
    if call.params.get("level") not in protocol.LOG_LEVELS:
        raise ProtocolError(wire.INVALID_PARAMS, f"params.level: expected one of {', '.join(protocol.LOG_LEVELS)}.")
    exchange.client.log_level = call.params["level"]
    for source in exchange.client.hub.registry.sources:
        source.notified(call.method, call.params)
    return {}


_METHODS: dict[str, Callable[[Exchange, Call], Awaitable[JSON]]] = {
    "initialize": _initialize,
    "server/discover": _discover,
    "ping": _ping,
    "logging/setLevel": _set_level,
    "resources/subscribe": subscriptions.subscribe,
    "resources/unsubscribe": subscriptions.unsubscribe,
    "subscriptions/listen": subscriptions.listen,
}
