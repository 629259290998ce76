"""One request being answered: its task, and the way back to its client.

A stateless client cannot be sent a request. When a running call must ask one something, the call is parked: the client
gets `input_required`, and its retry, which names the call in `requestState`, takes the place of the first request.
"""

import asyncio
import itertools
import secrets
from typing import Any

from kota_core import wire
from kota_core._api.call import Channel
from kota_core._api.callers import Caller
from kota_core._api.transport import Reply
from kota_core._base.errors import ProtocolError
from kota_core._base.json import JSON
from kota_core._dispatch.lists import SERVER_INFO
from kota_core._mcp import protocol
from kota_core._mcp.client import ANSWER_SECONDS, Client
from kota_core.wire import INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND

_question_numbers = itertools.count(1)


class Exchange(Channel):
    __slots__ = (
        "_expiry",
        "_held",
        "_questions",
        "_state",
        "caller",
        "client",
        "id",
        "method",
        "params",
        "reply",
        "task",
    )

    task: asyncio.Task[None]

    def __init__(self, client: Client, request: JSON, caller: Caller, reply: Reply) -> None:
        self.method: str = request["method"]
        self.params: JSON = request["params"]
        self.caller = caller
        self.path = client.hub.path
        self.connection = client
        self._state = ""
        self._questions: dict[str, tuple[JSON, asyncio.Future[JSON]]] = {}
        self.has_asked = False
        self._held: tuple[str, JSON] | None = None
        self._expiry: asyncio.TimerHandle | None = None
        self._attach(client, request, reply)

    def _attach(self, client: Client, request: JSON, reply: Reply) -> None:
        meta = request["params"].get("_meta") or {}
        self.client = client
        """Where its response goes. After a retry on HTTP, that is another than its `connection`."""
        self.id = request["id"]
        self.reply: Reply | None = reply
        self.progress_token = meta.get("progressToken")
        self.stateless = wire.VERSION_KEY in meta and self.method != "initialize"
        if self.stateless:
            described = meta.get(wire.CLIENT_INFO_KEY)
            client.introduce(described if type(described) is dict else {}, meta[wire.CAPABILITIES_KEY])
        self.capabilities, self.client_info = client.capabilities, client.client_info
        self.log_level = meta.get(wire.LOG_LEVEL_KEY) if self.stateless else client.log_level
        client.running[self.id] = self

    def _detach(self, response: JSON | None) -> None:
        reply, self.reply = self.reply, None
        if self.client.running.get(self.id) is self:
            del self.client.running[self.id]
        if reply is not None:
            reply.finish(response)

    def answer(self, member: str, value: JSON) -> None:
        """Respond with a `result` or an `error`; while parked, when the client comes back."""
        if self.reply is None:
            self._held = member, value
            return
        if self.stateless and member == "result":
            is_alone = self.caller.endpoint and self.caller.endpoint.server
            value = protocol.in_stateless_form(self.method, value, None if is_alone else SERVER_INFO)
        self._detach({"jsonrpc": "2.0", "id": self.id, member: value})

    @property
    def is_cancelled(self) -> bool:
        return self.task.cancelled() or bool(self.task.cancelling())

    def cancel(self) -> None:
        self.task.cancel()
        self._detach(None)

    def notify(self, method: str, params: JSON) -> None:
        if method == "notifications/progress":
            if self.progress_token is None or self.reply is None:
                return
            params = {**params, "progressToken": self.progress_token}
        elif (method == "notifications/message" and not self._wants_log(params.get("level"))) or (
            method == "notifications/elicitation/complete" and self.stateless
        ):
            return
        message = protocol.notification(method, params)
        if self.reply is not None:
            self.reply.send(message)
        elif not self.stateless:
            self.client.push(message)

    def _wants_log(self, level: Any) -> bool:
        lowest = self.log_level if self.stateless else self.client.log_level
        return lowest is not None and level not in protocol.LOG_LEVELS[: protocol.LOG_LEVELS.index(lowest)]

    async def ask(self, method: str, params: JSON) -> JSON:
        needed = protocol.CAPABILITY_OF_REQUEST.get(method)
        if needed and self.capabilities.get(needed) is None:
            data: JSON = {"requiredCapabilities": {needed: {}}}
            code = wire.MISSING_CAPABILITY if self.stateless else METHOD_NOT_FOUND
            raise ProtocolError(code, f"The client does not support {needed}.", data)
        if method == "elicitation/create":
            params = protocol.elicitation_for(params, self.capabilities["elicitation"], stateless=self.stateless)
        if not self.stateless:
            return await self.client.ask(method, params, self.reply)
        if not needed or self.method not in protocol.RESUMABLE or self.task.done():
            raise ProtocolError(METHOD_NOT_FOUND, f"A stateless client cannot be sent {method} now.")
        loop, key = asyncio.get_running_loop(), f"q{next(_question_numbers)}"
        answer: asyncio.Future[JSON] = loop.create_future()
        self._questions[key] = {"method": method, "params": params}, answer
        loop.call_soon(self._park)
        try:
            return await answer
        finally:
            self._questions.pop(key, None)

    def _park(self) -> None:
        if self.reply is None or not self._questions:
            return
        hub = self.client.hub
        self._state = state = f"{wire.PARKED_PREFIX}{hub.gateway.process.id}:{secrets.token_urlsafe(24)}"
        hub.parked[state] = self
        self._expiry = asyncio.get_running_loop().call_later(ANSWER_SECONDS, self.expire_if_parked)
        requests = {key: request for key, (request, _) in self._questions.items()}
        self.answer("result", {"resultType": "input_required", "inputRequests": requests, "requestState": state})

    def expire_if_parked(self) -> bool:
        if self.client.hub.parked.pop(self._state, None) is None:
            return False
        if self._expiry:
            self._expiry.cancel()
        self.task.cancel()
        return True

    def resume(self, client: Client, request: JSON, caller: Caller, reply: Reply) -> None:
        """Take a retry in place of the request that was parked."""
        params = request["params"]
        same = all(params.get(key) == self.params.get(key) for key in ("name", "uri"))
        if caller.identity != self.caller.identity or request["method"] != self.method or not same:
            raise ProtocolError(INVALID_PARAMS, "params.requestState belongs to another request.")
        if (params.get("arguments") or {}) != (self.params.get("arguments") or {}):
            raise ProtocolError(INVALID_PARAMS, "A retry must have the arguments of the first request.")
        answers = params.get("inputResponses") or {}
        if not isinstance(answers, dict) or not all(isinstance(answer, dict) for answer in answers.values()):
            raise ProtocolError(INVALID_PARAMS, "params.inputResponses: expected an object for each request.")
        del client.hub.parked[params["requestState"]]
        if self._expiry:
            self._expiry.cancel()
        self._attach(client, request, reply)
        for key in answers.keys() & self._questions.keys():
            if not (waiting := self._questions.pop(key)[1]).done():
                waiting.set_result(answers[key])
        if self._held:
            self.answer(*self._held)
        else:
            self._park()  # again, if a question was left open

    def interrupt(self, why: str) -> None:
        """End it for a reason of the gateway's own."""
        self.task.cancel()
        if self.method == "subscriptions/listen":
            self.answer("result", {"_meta": {wire.SUBSCRIPTION_KEY: self.id}})
        else:
            self.answer("error", ProtocolError(INTERNAL_ERROR, why).to_wire())
