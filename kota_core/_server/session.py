"""One client: a stdio connection, an HTTP session, or a single stateless HTTP request."""

import asyncio
import itertools
from collections.abc import Callable, Collection, Mapping
from typing import Any, Protocol

from kota_core._base.errors import ProtocolError
from kota_core._base.json import JSON
from kota_core._model.callers import OWNER, Caller, Endpoint, at_endpoint
from kota_core._server import protocol
from kota_core._server.server import Server
from kota_core.wire import INTERNAL_ERROR

ANSWER_SECONDS = 600
_request_numbers = itertools.count(1)


class Reply(Protocol):
    """Where the messages that belong to one request go."""

    def send(self, message: JSON) -> bool:
        """Send a notification or a request ahead of the response. False if it could not be."""

    def finish(self, response: JSON | None) -> None:
        """Send the response. A cancelled request has none."""


class Cancellable(Protocol):
    def cancel(self) -> None: ...


def as_heard(
    message: JSON, sources: Collection[str] | None, endpoint: Endpoint | None, subscriptions: Mapping[str, str]
) -> JSON | None:
    """An announcement as one client gets it; None if it is not for that client."""
    if message["method"] == protocol.RESOURCE_UPDATED:
        asked = subscriptions.get(message["params"].get("uri"))
        return None if asked is None else {**message, "params": {**message["params"], "uri": asked}}
    is_for_another = endpoint and endpoint.server and sources and not any(map(endpoint.reaches_server, sources))
    return None if is_for_another else message


class Session:
    # Clients often leave without ending theirs, so thousands may lie about.
    __slots__ = (
        "__weakref__",
        "_asked",
        "_placed",
        "capabilities",
        "client_info",
        "endpoint",
        "log_level",
        "push",
        "running",
        "server",
        "subscriptions",
        "user",
    )

    def __init__(self, server: Server, endpoint: Endpoint | None, push: Callable[[JSON], bool]) -> None:
        self.server = server
        self.endpoint = endpoint
        self.push = push
        """Sends a message that belongs to no request."""
        self.capabilities: JSON = {}
        self.client_info: JSON = {}
        self.log_level = "debug"
        self.subscriptions: dict[str, str] = {}
        """For each URI that updates are announced under, the one that the client asked for."""
        self.running: dict[Any, Cancellable] = {}
        self._asked: dict[Any, tuple[asyncio.Future[JSON], Reply | None]] = {}
        self._placed = OWNER, OWNER
        self.user: str | None = None

    def place(self, caller: Caller) -> Caller:
        """The caller, at this session's endpoint."""
        self.user = caller.user
        if self.endpoint is None:
            return caller
        if self._placed[0] is not caller or self._placed[1].endpoint is not self.endpoint:
            self._placed = caller, at_endpoint(caller, self.endpoint)
        return self._placed[1]

    def hear(self, message: JSON) -> None:
        """Take a notification, or a response to a request of ours."""
        method = message.get("method")
        if method is None:
            asked = self._asked.get(message["id"]) if type(message.get("id")) is str else None
            if asked is None or (waiting := asked[0]).done():
                return
            if isinstance(message.get("result"), dict):
                waiting.set_result(message["result"])
            else:
                waiting.set_exception(ProtocolError.from_wire(message.get("error")))
        elif method == "notifications/cancelled":
            request_id = message["params"].get("requestId")
            if type(request_id) in (int, str) and request_id in self.running:
                self.running[request_id].cancel()
        else:
            for source in self.server.registry.sources:
                source.notified(method, message["params"])

    async def ask(self, method: str, params: JSON, reply: Reply | None) -> JSON:
        """Send a handshake-era client a request, on the stream of the call that caused it while there is one."""
        # Unlike any other gateway's, since a client behind a relay may answer after this one has been replaced.
        request_id = f"kota-{self.server.gateway.instance}-{next(_request_numbers)}"
        send = reply.send if reply else self.push
        if not send({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}):
            raise ProtocolError(INTERNAL_ERROR, f"The client is not listening for {method}.")
        self._asked[request_id] = self.server.loop.create_future(), reply
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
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
        """Fail the questions that went out on a stream which has broken; with None, all."""
        for waiting, reply in self._asked.values():
            if not waiting.done() and broken in (None, reply):
                waiting.set_exception(ProtocolError(INTERNAL_ERROR, "The client has gone."))

    def announce(self, message: JSON, sources: Collection[str] | None) -> None:
        if heard := as_heard(message, sources, self.endpoint, self.subscriptions):
            self.push(heard)

    def close(self) -> None:
        self.server.listeners.pop(self.announce, None)
        for exchange in list(self.running.values()):
            exchange.cancel()
        self.give_up_asking(None)
        for uri in self.subscriptions:
            self.server.unsubscribe(uri, self.user)
        self.subscriptions.clear()
