"""What the gateway keeps of one connection's client, and how it asks that client something."""

import asyncio
import itertools
from collections.abc import Callable
from typing import Any, Protocol

from kota_core._api.callers import Endpoint
from kota_core._api.environment import Environment
from kota_core._api.hookspecs import SESSIONS
from kota_core._api.sessions import Connection, Origin, Session
from kota_core._api.transport import Reply
from kota_core._base.errors import ProtocolError, explain
from kota_core._base.json import JSON, encode_json
from kota_core._mcp import protocol
from kota_core._mcp.hub import Hub, Subscription
from kota_core.wire import INTERNAL_ERROR

ANSWER_SECONDS = 600
# A session keeps what its client said of itself, and thousands of sessions may lie about.
MOST_KEPT_BYTES = 16 << 10

_request_numbers = itertools.count(1)


class Cancellable(Protocol):
    def cancel(self) -> None: ...


class _Announced:
    """A session's state: whether the plugins have heard of it."""

    is_done = False


class Client(Connection):
    # Clients often leave without ending theirs, so thousands may lie about.
    __slots__ = ("_asked", "_session_key", "hub", "log_level", "push", "running", "subscriptions")

    def __init__(
        self, hub: Hub, origin: Origin, environ: Environment, endpoint: Endpoint | None, push: Callable[[JSON], bool]
    ) -> None:
        sessions, key = hub.gateway.process.sessions, object() if origin.client is None else origin.client
        session = sessions.get(key) or sessions.setdefault(key, Session(origin.folder, environ))
        super().__init__(session, origin, environ, endpoint)
        session.connections.add(self)
        self.hub = hub
        self.push = push
        """Sends a message that belongs to no request."""
        self.log_level = "debug"
        self.subscriptions: dict[str, tuple[str, Subscription]] = {}
        """By the URI that updates are announced under, with the one that the client asked for."""
        self.running: dict[Any, Cancellable] = {}
        self._session_key = key
        self._asked: dict[Any, tuple[asyncio.Future[JSON], Reply | None]] = {}

    def introduce(self, client_info: JSON, capabilities: JSON) -> None:
        """Take what the client says of itself."""
        session = self.session
        self.client_info, self.capabilities = said = client_info, capabilities
        if said != (session.client_info, session.capabilities) and len(encode_json(said)) <= 2 * MOST_KEPT_BYTES + 3:
            session.client_info, session.capabilities = said
        if not (announced := session.state(_Announced)).is_done:
            announced.is_done = True
            for listener in self.hub.registry.collect(SESSIONS):
                try:
                    listener(session)
                except Exception as error:
                    self.hub.gateway.warn(explain(error, SESSIONS.name))
            self.hub.gateway.process.changed()

    def take_response(self, response: JSON) -> None:
        asked = self._asked.get(response["id"]) if type(response.get("id")) is str else None
        if asked is None or (waiting := asked[0]).done():
            return
        if isinstance(response.get("result"), dict):
            waiting.set_result(response["result"])
        else:
            waiting.set_exception(ProtocolError.from_wire(response.get("error")))

    async def ask(self, method: str, params: JSON, reply: Reply | None) -> JSON:
        """Send a handshake-era client a request, on the stream of the call that caused it while there is one."""
        # Unlike any other gateway's, since a client behind a relay may answer after this one has been replaced.
        request_id = f"kota-{self.hub.gateway.process.id}-{next(_request_numbers)}"
        send = reply.send if reply else self.push
        if not send({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}):
            raise ProtocolError(INTERNAL_ERROR, f"The client is not listening for {method}.")
        self._asked[request_id] = self.hub.path.loop.create_future(), reply
        try:
            async with asyncio.timeout(None if self.is_direct else ANSWER_SECONDS):
                return await self._asked[request_id][0]
        except (asyncio.CancelledError, TimeoutError) as error:
            withdrawn = protocol.notification("notifications/cancelled", {"requestId": request_id})
            if not send(withdrawn):
                self.push(withdrawn)
            if isinstance(error, TimeoutError):
                raise ProtocolError(INTERNAL_ERROR, f"The client did not answer in {ANSWER_SECONDS} s.") from None
            raise
        finally:
            del self._asked[request_id]

    def give_up_asking(self, broken: Reply | None) -> None:
        for waiting, reply in self._asked.values():
            if not waiting.done() and broken in (None, reply):
                waiting.set_exception(ProtocolError(INTERNAL_ERROR, "The client has gone."))

    def announce(self, message: JSON) -> None:
        if heard := as_subscribed(message, self.subscriptions):
            self.push(heard)

    def close(self) -> None:
        if self.is_closed:
            return
        self.hub.stop_listening(self.announce)
        for exchange in list(self.running.values()):
            exchange.cancel()
        for parked in list(self.hub.parked.values()) if self.has_own_servers else ():
            if parked.connection is self:  # its servers end now, so nobody can take it up
                parked.expire_if_parked()
        self.give_up_asking(None)
        while self.subscriptions:
            self.hub.unsubscribe(self.subscriptions.popitem()[1][1])
        super().close()
        self.session.connections.remove(self)
        if not self.session.connections:
            self.hub.gateway.process.sessions.pop(self._session_key).close()
        if self.has_own_servers or not self.session.connections:
            self.hub.gateway.process.changed()


def as_subscribed(message: JSON, subscriptions: dict[str, tuple[str, Subscription]]) -> JSON | None:
    """An announcement as one client gets it; None for an update that it has not asked for."""
    if message["method"] != protocol.RESOURCE_UPDATED:
        return message
    found = subscriptions.get(message["params"].get("uri"))
    return None if found is None else {**message, "params": {**message["params"], "uri": found[0]}}
