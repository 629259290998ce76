"""One link to the gateway, and the requests in flight on it."""

import asyncio
import itertools
import os
from collections.abc import Callable
from typing import Any

from kota_core import JSON, Link, LinkError, wire


class Session:
    """Takes a link's events. The link wants whole numbers as ids, so the client's own are swapped here."""

    link: Link

    def __init__(self, emit: Callable[[JSON], None], on_end: Callable[["Session"], None]) -> None:
        self.has_ended = False
        """It takes no new request."""
        self._emit = emit
        self._on_end = on_end
        self._numbers = itertools.count(1)
        self._waiting: dict[int, tuple[Any, asyncio.Future[JSON]]] = {}
        self._questions: dict[str, Any] = {}
        """The gateway's ids of its open questions, by the ids that the client was given."""

    async def request(self, message: JSON) -> JSON:
        """The response. Cancelling this cancels the request at the gateway."""
        number, response = next(self._numbers), asyncio.get_running_loop().create_future()
        self._waiting[number] = message["id"], response
        try:
            if self.has_ended:
                raise LinkError("has gone.", delivered=False, expired=True)
            self.link.send({**message, "id": number})
            return {**await response, "id": message["id"]}
        except asyncio.CancelledError:
            if not self.has_ended:
                self.tell({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": number}})
            raise
        finally:
            del self._waiting[number]

    def tell(self, message: JSON) -> None:
        if self.has_ended:
            raise LinkError("has gone.", delivered=False, expired=True)
        self.link.send(message)

    def answer(self, response: JSON) -> None:
        """Pass the client's response on, if it is to a question of this session's."""
        if isinstance(asked := response.get("id"), str) and asked in self._questions:
            self.tell({**response, "id": self._questions.pop(asked)})

    async def finish(self) -> None:
        """Close the link once each request has learnt its own fate."""
        if responses := [response for _, response in self._waiting.values()]:
            await asyncio.wait(responses, timeout=2)
        while self._questions:
            self._withdraw(next(iter(self._questions)), {"reason": "The gateway has gone."})
        for number in list(self._waiting):
            self.failed(number, LinkError("ended before it answered. The call may have run."))
        await self.link.close()

    def received(self, message: JSON, related_id: Any = None) -> None:
        body = message.get("params") or message.get("result")
        meta = body.get("_meta") if isinstance(body, dict) else None
        if isinstance(meta, dict) and (listen := self._find(meta.get(wire.SUBSCRIPTION_KEY))):
            meta[wire.SUBSCRIPTION_KEY] = listen[0]
        if "method" in message and "id" in message:
            # Two gateways may number their questions alike, and a late answer must never fit the wrong one.
            self._questions[asked := f"kota-{os.urandom(8).hex()}"] = message["id"]
            self._emit({**message, "id": asked})
        elif message.get("method") == "notifications/cancelled" and isinstance(body, dict):
            for asked in [asked for asked, own in self._questions.items() if own == body.get("requestId")]:
                self._withdraw(asked, body)
        elif "method" in message:
            self._emit(message)
        elif waiting := self._find(message.get("id")):
            waiting[1].set_result(message)

    def failed(self, request_id: Any, error: LinkError) -> None:
        if waiting := self._find(request_id):
            waiting[1].set_exception(error)

    def closed(self, error: LinkError | None = None) -> None:
        if not self.has_ended:
            self.has_ended = True
            self._on_end(self)

    def _withdraw(self, asked: str, params: JSON) -> None:
        del self._questions[asked]
        self._emit({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {**params, "requestId": asked}})

    def log(self, text: str) -> None:
        """An HTTP link has no log."""

    def _find(self, number: Any) -> tuple[Any, "asyncio.Future[JSON]"] | None:
        waiting = self._waiting.get(number) if type(number) is int else None
        return waiting if waiting and not waiting[1].done() else None
