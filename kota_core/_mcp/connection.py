"""The one entrance: admitting a client's request, and starting the task that answers it."""

import asyncio
from collections.abc import Callable

from kota_core import wire
from kota_core._api.callers import OWNER, Caller, Endpoint, at_endpoint
from kota_core._api.environment import Environment
from kota_core._api.sessions import Origin, serving, working_for
from kota_core._api.transport import OpenConnection, Reply
from kota_core._api.users import acting_as, current_user
from kota_core._base.errors import ProtocolError, explain
from kota_core._base.json import JSON
from kota_core._dispatch.endpoints import check_endpoint
from kota_core._mcp import protocol
from kota_core._mcp.client import Client
from kota_core._mcp.exchange import Exchange
from kota_core._mcp.hub import Hub
from kota_core._mcp.methods import respond

MOST_REQUESTS_PER_CLIENT = 1024
MOST_REQUESTS = 4096


class _NoReply:
    """Implements `Reply` for a notification."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def send(self, message: JSON) -> bool:
        return self._client.push(message)

    def finish(self, response: JSON | None) -> None:
        pass


class Entrance(Client, OpenConnection):
    __slots__ = ("_placed",)

    def __init__(
        self, hub: Hub, origin: Origin, environ: Environment, endpoint: Endpoint | None, push: Callable[[JSON], bool]
    ) -> None:
        super().__init__(hub, origin, environ, endpoint, push)
        self._placed = OWNER, OWNER

    @property
    def is_idle(self) -> bool:
        return not self.running

    async def admit(self) -> None:
        with working_for(self):
            await check_endpoint(self.hub.gateway, self.endpoint or Endpoint())
            for source in self.hub.registry.sources if self.has_own_servers else ():
                source.admit()

    async def drain(self, seconds: float) -> None:
        await self.hub.drain(seconds, self)

    def start(self, request: JSON, caller: Caller, reply: Reply) -> Exchange | None:
        try:
            return self._begin(request, self._place(caller), reply)
        except ProtocolError as error:
            reply.finish(protocol.error_response(request["id"], error))
            return None

    def hear(self, message: JSON, caller: Caller | None = None) -> None:
        if (method := message.get("method")) is None:
            self.take_response(message)
        elif method == "notifications/cancelled":
            if type(request_id := message["params"].get("requestId")) in (int, str) and request_id in self.running:
                self.running[request_id].cancel()
        else:
            with working_for(self):
                for source in self.hub.registry.sources:
                    source.notified(method, message["params"])
            if caller and self.endpoint and self.endpoint.server and method not in protocol.FOR_THE_GATEWAY:
                # As a call, so that it is decided on, limited and recorded like any other.
                params = {"method": method, "params": message["params"]}
                self.start({"id": object(), "method": wire.NOTIFY_METHOD, "params": params}, caller, _NoReply(self))

    def _place(self, caller: Caller) -> Caller:
        """The caller, at this connection's endpoint."""
        if self.endpoint is None:
            return caller
        if self._placed[0] is not caller or self._placed[1].endpoint is not self.endpoint:
            self._placed = caller, at_endpoint(caller, self.endpoint)
        return self._placed[1]

    def _begin(self, request: JSON, caller: Caller, reply: Reply) -> Exchange | None:
        hub, params = self.hub, request["params"]
        if request["id"] in self.running:
            raise ProtocolError(wire.INVALID_REQUEST, "A request with this id is still in flight. Use a new id.")
        if (meta := params.get("_meta")) and wire.VERSION_KEY in meta and request["method"] != "initialize":
            protocol.check_envelope(meta)
            protocol.check_version(meta[wire.VERSION_KEY])
            if wire.parked_on(params) and isinstance(parked := hub.parked.get(params["requestState"]), Exchange):
                parked.resume(self, request, caller, reply)
                return None
        # Others' floods cost a connection with servers of its own nothing, as if it had the gateway to itself.
        is_crowded = not self.has_own_servers and len(hub.running) >= MOST_REQUESTS
        is_full = is_crowded or len(self.running) >= MOST_REQUESTS_PER_CLIENT
        if is_full and (request["method"] == "subscriptions/listen" or not self._drop_oldest_parked(caller)):
            raise ProtocolError(wire.OVERLOADED, "KOTA has too many requests in flight. Try again shortly.")
        exchange = Exchange(self, request, caller, reply)
        if caller.user == current_user():
            exchange.task = hub.path.loop.create_task(_serve(exchange))
        else:
            with acting_as(caller.user):
                exchange.task = hub.path.loop.create_task(_serve(exchange))
        hub.running[exchange.task] = exchange
        exchange.task.add_done_callback(hub.running.pop)
        return exchange

    def _drop_oldest_parked(self, caller: Caller) -> bool:
        """A question that its client never came back to must not keep that client's new calls out."""
        return any(each.caller.name == caller.name and each.expire_if_parked() for each in self.hub.parked.values())


async def _serve(exchange: Exchange) -> None:
    serving.set(exchange.connection)
    try:
        exchange.answer("result", await respond(exchange))
    except ProtocolError as error:
        exchange.answer("error", error.to_wire())
    except Exception as error:
        message = exchange.client.hub.gateway.secrets.redact(explain(error, exchange.method))
        exchange.answer("error", ProtocolError(wire.INTERNAL_ERROR, message).to_wire())
    except asyncio.CancelledError:
        # Still attached only if the handler raised this of its own accord.
        exchange.answer("error", ProtocolError(wire.INTERNAL_ERROR, "The call was cancelled.").to_wire())
        raise
