"""What the sessions of one gateway share."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable

import kota_core
from kota_core._call import Call
from kota_core._entries import Caller
from kota_core._errors import ProtocolError
from kota_core._gateway import Gateway
from kota_core._json import JSON
from kota_core._server import protocol
from kota_core._server.exchange import Exchange
from kota_core._server.session import Session


class _AwaitedReply:
    def __init__(self) -> None:
        self.response: asyncio.Future[JSON] = asyncio.get_running_loop().create_future()

    def send(self, message: JSON) -> bool:
        return False

    def finish(self, response: JSON | None) -> None:
        if response is not None and not self.response.done():
            self.response.set_result(response)


class Server:
    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self.loop = asyncio.get_running_loop()
        self.info = {"name": "kota", "title": "KOTA", "version": kota_core.__version__}
        self.exchanges: dict[asyncio.Task[None], Exchange] = {}
        self.parked: dict[str, Exchange] = {}
        self.listeners: set[Callable[[JSON], None]] = set()
        self._subscribers: Counter[str] = Counter()
        self._stamp = {protocol.SERVER_INFO_KEY: self.info}
        gateway._listeners.append(self._announce)
        gateway._answer = self._answer

    async def _answer(self, request: JSON, caller: Caller) -> JSON:
        reply, session = _AwaitedReply(), Session(self, {}, lambda _: False)
        session.start(request, caller, reply)
        try:
            return await reply.response
        finally:
            session.close()

    def _announce(self, method: str, params: JSON) -> None:
        message = protocol.notification(method, params)
        for listener in list(self.listeners):
            listener(message)

    def in_stateless_form(self, method: str, result: JSON) -> JSON:
        """A result with the fields that the stateless era requires. Those that it has already stay."""
        meta = result.get("_meta")
        result = {"resultType": "complete", **result}
        result["_meta"] = {**self._stamp, **meta} if type(meta) is dict else self._stamp
        if method in protocol.CACHEABLE and result["resultType"] == "complete":
            # What a list holds depends on the caller, and may change at any moment.
            result.setdefault("ttlMs", 0)
            result.setdefault("cacheScope", "private")
        return result

    async def subscribe(self, call: Call) -> JSON:
        result = await self.gateway._path.run(call)
        self._subscribers[call.params["uri"]] += 1
        return result

    def unsubscribe(self, uri: str) -> None:
        """The resource's owner hears of it only when the last subscriber has left."""
        self._subscribers[uri] -= 1
        if not self._subscribers[uri]:
            del self._subscribers[uri]
            if not self.gateway.draining:
                self.gateway._spawn(self._release(uri))

    async def _release(self, uri: str) -> None:
        with contextlib.suppress(ProtocolError):
            if uri not in self._subscribers:
                await self.gateway.request("resources/unsubscribe", {"uri": uri})

    async def drain(self, seconds: float) -> None:
        """Give the calls in flight this long, and end the rest."""
        deadline = self.loop.time() + seconds
        while (remaining := deadline - self.loop.time()) > 0 and (
            calls := [task for task, each in self.exchanges.items() if each.method != "subscriptions/listen"]
        ):
            await asyncio.wait(calls, timeout=remaining)
        for exchange in list(self.exchanges.values()):
            exchange.interrupt()
