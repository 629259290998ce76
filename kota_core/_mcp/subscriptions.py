"""A client's subscriptions, in either era."""

import asyncio
import contextlib
from collections.abc import Callable

from kota_core import wire
from kota_core._api.call import Call, Channel
from kota_core._base.errors import ProtocolError
from kota_core._base.json import JSON
from kota_core._mcp import protocol
from kota_core._mcp.client import as_subscribed
from kota_core._mcp.exchange import Exchange
from kota_core._mcp.hub import Hub, Subscription

_MOST_SUBSCRIPTIONS = 1000
_ACKNOWLEDGED = "notifications/subscriptions/acknowledged"


class _ServersStream(Channel):
    """Under `--server`, the part of a `subscriptions/listen` that KOTA does not know, and so leaves to the server."""

    def __init__(self, exchange: Exchange, acknowledge: Callable[[JSON], None]) -> None:
        super().__init__(exchange.path, exchange.connection)
        self.client_info, self.capabilities, self.stateless = exchange.client_info, exchange.capabilities, True
        self._exchange = exchange
        self._acknowledge: Callable[[JSON], None] | None = acknowledge

    async def follow(self, call: Call, wanted: JSON) -> None:
        params = {**call.params, "notifications": wanted}
        with contextlib.suppress(ProtocolError):  # the acknowledgement leaves out what cannot be had
            await self.path.run(Call(call.gateway, call.method, params, call.caller, self))
        self.notify(_ACKNOWLEDGED, {})

    def notify(self, method: str, params: JSON) -> None:
        if method != _ACKNOWLEDGED:
            meta = {**params.get("_meta", {}), wire.SUBSCRIPTION_KEY: self._exchange.id}
            self._exchange.notify(method, {**params, "_meta": meta})
        elif acknowledge := self._acknowledge:
            self._acknowledge = None
            acknowledge(granted if isinstance(granted := params.get("notifications"), dict) else {})


async def subscribe(exchange: Exchange, call: Call) -> JSON:
    client = exchange.client
    if len(client.subscriptions) >= _MOST_SUBSCRIPTIONS:
        raise ProtocolError(wire.INVALID_PARAMS, f"A client may have {_MOST_SUBSCRIPTIONS} subscriptions. End some.")
    return await _add(client.hub, client.subscriptions, call)


async def _add(hub: Hub, held: dict[str, tuple[str, Subscription]], call: Call) -> JSON:
    result, subscription = await hub.subscribe(call)
    if earlier := held.get(subscription[1]):
        hub.unsubscribe(earlier[1])
    held[subscription[1]] = call.sent["uri"], subscription
    return result


async def unsubscribe(exchange: Exchange, call: Call) -> JSON:
    client = exchange.client
    for uri in [uri for uri, (asked, _) in client.subscriptions.items() if asked == call.params.get("uri")]:
        client.hub.unsubscribe(client.subscriptions.pop(uri)[1])
    return {}


async def listen(exchange: Exchange, call: Call) -> JSON:
    hub, wanted = exchange.client.hub, call.params.get("notifications")
    asked_uris = (wanted.get("resourceSubscriptions") or []) if isinstance(wanted, dict) else None
    if not isinstance(wanted, dict) or not isinstance(asked_uris, list) or len(asked_uris) > _MOST_SUBSCRIPTIONS:
        problem = f"params.notifications: expected an object, with up to {_MOST_SUBSCRIPTIONS} URIs."
        raise ProtocolError(wire.INVALID_PARAMS, problem)
    granted: JSON = {flag: True for flag in protocol.LISTEN_FLAGS.values() if wanted.get(flag) is True}
    tag = {wire.SUBSCRIPTION_KEY: exchange.id}
    held: dict[str, tuple[str, Subscription]] = {}

    def announce(message: JSON) -> None:
        method = message["method"]
        is_wanted = method == protocol.RESOURCE_UPDATED or protocol.LISTEN_FLAGS.get(method) in granted
        if is_wanted and (heard := as_subscribed(message, held)):
            exchange.notify(method, {**heard["params"], "_meta": {**heard["params"].get("_meta", {}), **tag}})

    def acknowledge(by_server: JSON) -> None:
        own = {**granted, "resourceSubscriptions": [asked for asked, _ in held.values()]} if held else granted
        exchange.notify(_ACKNOWLEDGED, {"notifications": {**by_server, **own}, "_meta": tag})
        hub.listen(announce, call)

    try:
        for asked in asked_uris:
            with contextlib.suppress(ProtocolError):  # the acknowledgement leaves out what cannot be had
                await _add(hub, held, Call(call.gateway, "resources/subscribe", {"uri": asked}, call.caller, exchange))
        known = ("resourceSubscriptions", *protocol.LISTEN_FLAGS.values())
        if call.connection.is_direct and (unknown := {key: wanted[key] for key in wanted if key not in known}):
            await _ServersStream(exchange, acknowledge).follow(call, unknown)
        else:
            acknowledge({})
        until_cancelled: asyncio.Future[JSON] = hub.path.loop.create_future()
        return await until_cancelled
    finally:
        hub.stop_listening(announce)
        for _, subscription in held.values():
            hub.unsubscribe(subscription)
