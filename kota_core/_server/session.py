"""One client: a stdio connection, an HTTP session, or a single stateless HTTP request."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any

from kota_core._entries import Caller
from kota_core._errors import INTERNAL_ERROR, INVALID_REQUEST, ProtocolError
from kota_core._json import JSON
from kota_core._server import protocol
from kota_core._server.exchange import ANSWER_SECONDS, PARKED_PREFIX, Exchange, Reply
from kota_core._server.methods import respond, resume_elsewhere

if TYPE_CHECKING:
    from kota_core._server.server import Server


MOST_REQUESTS_PER_CLIENT = 1024
MOST_REQUESTS = 4096
_request_numbers = itertools.count(1)


class Session:
    # Clients often leave without ending theirs, so thousands may lie about.
    __slots__ = ("_asked", "capabilities", "log_level", "options", "push", "running", "server", "subscriptions")

    def __init__(self, server: "Server", options: Mapping[str, str], push: Callable[[JSON], bool]) -> None:
        self.server = server
        self.options = options
        """The endpoint's `view`, `task_type` and `query`."""
        self.push = push
        """Sends a message that belongs to no request."""
        self.capabilities: JSON = {}
        self.log_level = "debug"
        self.subscriptions: set[str] = set()
        self.running: dict[Any, Exchange] = {}
        self._asked: dict[Any, tuple[asyncio.Future[JSON], Reply | None]] = {}

    def start(self, request: JSON, caller: Caller, reply: Reply, headers: dict[str, str] | None = None) -> None:
        """Begin to answer a request. `headers` are those of a stateless HTTP request."""
        try:
            self._admit(request, caller, reply, headers)
        except ProtocolError as error:
            reply.finish(protocol.error_response(request["id"], error))

    def _admit(self, request: JSON, caller: Caller, reply: Reply, headers: dict[str, str] | None) -> None:
        server, params = self.server, request["params"]
        meta, answer = params.get("_meta"), respond
        if request["id"] in self.running:
            raise ProtocolError(INVALID_REQUEST, "A request with this id is still in flight. Use a new id.")
        if meta and protocol.VERSION_KEY in meta and request["method"] != "initialize":
            protocol.check_envelope(meta)
            protocol.check_version(meta[protocol.VERSION_KEY])
            if type(state := params.get("requestState")) is str and state.startswith(PARKED_PREFIX):
                if state in server.parked:
                    server.parked[state].resume(self, request, caller, reply)
                    return
                answer = resume_elsewhere
        if len(self.running) >= MOST_REQUESTS_PER_CLIENT or len(server.exchanges) >= MOST_REQUESTS:
            raise ProtocolError(protocol.OVERLOADED, "KOTA has too many requests in flight. Try again shortly.")
        exchange = Exchange(self, request, caller, reply, headers)
        exchange.task = task = server.loop.create_task(self._serve(exchange, answer))
        server.exchanges[task] = exchange
        task.add_done_callback(server.exchanges.pop)

    async def _serve(self, exchange: Exchange, answer: Callable[[Exchange], Awaitable[JSON]]) -> None:
        try:
            exchange.answer("result", await answer(exchange))
        except ProtocolError as error:
            exchange.answer("error", error.to_wire())
        except Exception as error:
            message = self.server.gateway._path.explain(error, exchange.method)
            exchange.answer("error", ProtocolError(INTERNAL_ERROR, message).to_wire())
        except asyncio.CancelledError:
            # Still attached only if the handler raised this of its own accord.
            exchange.answer("error", ProtocolError(INTERNAL_ERROR, "The call was cancelled.").to_wire())
            raise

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
            for source in self.server.gateway._sources():
                source.notified(method, message["params"])

    async def ask(self, method: str, params: JSON, reply: Reply | None) -> JSON:
        """Send a handshake-era client a request, on the stream of the call that caused it while there is one."""
        request_id, send = f"kota-{next(_request_numbers)}", reply.send if reply else self.push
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

    def announce(self, message: JSON) -> None:
        if message["method"] != protocol.RESOURCE_UPDATED or message["params"].get("uri") in self.subscriptions:
            self.push(message)

    def close(self) -> None:
        self.server.listeners.discard(self.announce)
        for exchange in list(self.running.values()):
            exchange.cancel()
        self.give_up_asking(None)
        for uri in self.subscriptions:
            self.server.unsubscribe(uri)
        self.subscriptions.clear()
