"""A client's subscriptions, in either era."""

import asyncio
import contextlib
from collections.abc import Collection

from kota_core import wire
from kota_core._base.errors import ProtocolError
from kota_core._base.json import JSON
from kota_core._model.call import Call
from kota_core._server import protocol
from kota_core._server.exchange import Exchange
from kota_core._server.session import as_heard

_MOST_SUBSCRIPTIONS = 1000


async def subscribe(exchange: Exchange, call: Call) -> JSON:
    session, asked = exchange.session, call.params.get("uri")
    if len(session.subscriptions) >= _MOST_SUBSCRIPTIONS:
        raise ProtocolError(wire.INVALID_PARAMS, f"A client may have {_MOST_SUBSCRIPTIONS} subscriptions. End some.")
    result = await session.server.subscribe(call)
    if (uri := call.params["uri"]) in session.subscriptions:
        session.server.unsubscribe(uri, call.caller.user)
    session.subscriptions[uri] = str(asked)
    return result


async def unsubscribe(exchange: Exchange, call: Call) -> JSON:
    session = exchange.session
    for uri in [uri for uri, asked in session.subscriptions.items() if asked == call.params.get("uri")]:
        del session.subscriptions[uri]
        session.server.unsubscribe(uri, call.caller.user)
    return {}


async def listen(exchange: Exchange, call: Call) -> JSON:
    server, wanted = exchange.session.server, call.params.get("notifications")
    asked_uris = (wanted.get("resourceSubscriptions") or []) if isinstance(wanted, dict) else None
    if not isinstance(wanted, dict) or not isinstance(asked_uris, list) or len(asked_uris) > _MOST_SUBSCRIPTIONS:
        problem = f"params.notifications: expected an object, with up to {_MOST_SUBSCRIPTIONS} URIs."
        raise ProtocolError(wire.INVALID_PARAMS, problem)
    granted: JSON = {flag: True for flag in protocol.LISTEN_FLAGS.values() if wanted.get(flag) is True}
    tag = {wire.SUBSCRIPTION_KEY: exchange.id}
    uris: dict[str, str] = {}

    def announce(message: JSON, sources: Collection[str] | None) -> None:
        method = message["method"]
        is_wanted = method == protocol.RESOURCE_UPDATED or protocol.LISTEN_FLAGS.get(method) in granted
        if is_wanted and (heard := as_heard(message, sources, call.caller.endpoint, uris)):
            exchange.notify(method, {**heard["params"], "_meta": {**heard["params"].get("_meta", {}), **tag}})

    try:
        for asked in asked_uris:
            with contextlib.suppress(ProtocolError):  # the acknowledgement leaves out what cannot be had
                one = Call(call.gateway, "resources/subscribe", {"uri": asked}, call.caller, exchange)
                await server.subscribe(one)
                if one.params["uri"] in uris:
                    server.unsubscribe(one.params["uri"], call.caller.user)
                uris[one.params["uri"]] = asked
        acknowledged = {**granted, "resourceSubscriptions": list(uris.values())} if uris else granted
        exchange.notify("notifications/subscriptions/acknowledged", {"notifications": acknowledged, "_meta": tag})
        server.listeners[announce] = call.caller.user
        until_cancelled: asyncio.Future[JSON] = server.loop.create_future()
        return await until_cancelled
    finally:
        server.listeners.pop(announce, None)
        for uri in uris:
            server.unsubscribe(uri, call.caller.user)
