"""JSON-RPC over one link: matches responses to requests, and sends the rest to the client that caused it."""

import asyncio
import contextlib
import itertools
import os
from collections.abc import Callable
from typing import Any, Protocol

from kota_core import JSON, Call, Link, LinkError, ProtocolError, Secrets, encode_json
from kota_core.wire import INTERNAL_ERROR, METHOD_NOT_FOUND, RELATED_TASK_KEY, SUBSCRIPTION_KEY
from kota_toolbox._upstream import eras
from kota_toolbox._upstream.frames import Tap
from kota_toolbox._upstream.persona import Persona

MOST_REQUESTS = 512
_MOST_QUESTIONS = 64
# A server may go on with a call that was cancelled or timed out, and still ask things on its behalf.
_ABANDONED_SECONDS = 10
_PLACING_SECONDS = 30
_LISTEN = "subscriptions/listen"
_ONLY_SERVERS_ANSWER = ("initialize", "server/", "tools/", "prompts/", "resources/", "completion/", "logging/")


class _Request:
    __slots__ = ("call", "deadline", "questions", "response", "task_id", "timeout")

    def __init__(self, response: asyncio.Future[JSON], call: Call | None, timeout: float, now: float) -> None:
        self.response = response
        self.call = call
        self.timeout = timeout
        self.deadline = now + timeout
        self.questions = 0
        self.task_id: object = None


async def _left_waiting(suspects: list[_Request]) -> _Request | None:
    """The call that has asked cannot end before it has its answer. So it is the one that outlasts other sessions'."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_PLACING_SECONDS):
            while True:
                ended = [each.response for each in suspects if each.response.done()]
                if any(each.cancelled() or isinstance(each.exception(), LinkError) for each in ended):
                    return None  # the server may still be at work on that one
                waiting = [each for each in suspects if not each.response.done()]
                if len({each.call.connection for each in waiting if each.call}) <= 1:
                    return waiting[-1] if waiting else None
                await asyncio.wait([each.response for each in waiting], return_when=asyncio.FIRST_COMPLETED)
    return None


class Listener(Protocol):
    """Who takes what a link brings that is no response."""

    async def ask(self, peer: "Peer", call: Call | None, method: str, params: JSON) -> JSON: ...
    def heard(self, peer: "Peer", method: str, params: JSON) -> bool: ...
    def keep_for_client(self, method: str, params: JSON) -> None: ...
    def lost(self, peer: "Peer", error: LinkError) -> None: ...
    def call_between_calls(self, task_id: str | None) -> Call | None: ...


class Peer:
    """Implements `LinkEvents`."""

    link: Link

    def __init__(
        self,
        listener: Listener,
        log: Callable[[str], None],
        secrets: Secrets,
        persona: Persona,
        offered: JSON,
        tap: Tap,
    ) -> None:
        self._tap = tap
        self.secrets = secrets
        self.persona = persona
        self.offered = offered
        """The capabilities that the server is told of."""
        self._log = log
        self.overhear: Callable[[str], None] | None = None
        """Gets what goes to the log as well."""
        self.is_local = self.is_shared = self.stateless = False
        self.hello: JSON = {}
        self.list_fields: dict[str, JSON] = {}
        """By list, what its first page had beside the items."""
        self.failure: LinkError | None = None
        self.requests: dict[int, _Request] = {}
        self._listener = listener
        self._loop = asyncio.get_running_loop()
        self.number_from(1)
        self._questions: dict[Any, asyncio.Task[None]] = {}
        self._abandoned: dict[int, tuple[object, float]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = 0.0
        self._callers: set[str] = set()
        """Enough of their names to tell whether there are several."""

    @property
    def has_calls(self) -> bool:
        return any(each.call and each.call.method != _LISTEN for each in self.requests.values())

    def number_from(self, first_id: int) -> None:
        self.first_id, self._ids = first_id, itertools.count(first_id)

    async def request(self, method: str, params: JSON, timeout: float, call: Call | None = None) -> JSON:
        """Raises `ProtocolError` for the server's own error, and `LinkError` when it gives no answer."""
        if self.failure:
            raise LinkError(str(self.failure), delivered=False, expired=True)
        if len(self.requests) >= MOST_REQUESTS:
            raise LinkError(f"has {MOST_REQUESTS} calls in flight. Try again shortly.", delivered=False)
        number = next(self._ids)
        if "progressToken" in (params.get("_meta") or ()):  # clients choose theirs alike
            params = {**params, "_meta": {**params["_meta"], "progressToken": number}}
        self.link.send(message := {"jsonrpc": "2.0", "id": number, "method": method, "params": params})
        if self._tap.readers:
            self._copy("sent", message)
        self.requests[number] = request = _Request(self._loop.create_future(), call, timeout, self._loop.time())
        request.task_id = params.get("taskId")
        if call and len(self._callers) < 2:
            self._callers.add(call.caller.name)
        if self._timer is None or request.deadline < self._timer_due:
            self._wake_at(request.deadline)
        try:
            return await request.response
        except asyncio.CancelledError:
            if method not in ("initialize", "server/discover"):
                self._abandon(number, "The client cancelled it.")
            raise
        finally:
            self.requests.pop(number, None)

    def notify(self, method: str, params: JSON | None = None) -> None:
        self._send({"method": method} if params is None else {"method": method, "params": params})

    async def close(self, error: LinkError) -> None:
        self._fail_all(error)
        await self.link.close()

    def received(self, message: JSON, related_id: Any = None) -> None:
        if self._tap.readers:
            self._copy("received", message)
        try:
            message = self._masked(message)
        except RecursionError:
            if "method" not in message and type(message.get("id")) is int:
                self.failed(
                    message["id"], LinkError("sent an answer that is nested too deeply. The call may have run.")
                )
            return
        method = message.get("method")
        if method is None:
            self._settle(message)
            return
        params = message["params"] if type(message.get("params")) is dict else {}
        if type(message.get("id")) in (int, str):
            self._take_question(message["id"], str(method), params, related_id)
        elif method == "notifications/progress":
            request = self.requests.get(token) if type(token := params.get("progressToken")) is int else None
            if request and request.call:
                request.deadline = self._loop.time() + request.timeout
                request.call.notify(method, params)
        elif method == "notifications/cancelled":
            if type(asked := params.get("requestId")) in (int, str) and asked in self._questions:
                self._questions[asked].cancel()
        elif listening := self._listening_call(params):
            listening.notify(str(method), params)
        elif not self._listener.heard(self, str(method), params):
            call = self._cause(related_id, params)[1]
            # Where the transport does not say, a message may be about an earlier call of someone else's.
            if call and (related_id is not None or call.caller.permits is None or len(self._callers) < 2):
                call.notify(str(method), params)
            elif call is None:
                self._listener.keep_for_client(str(method), params)
            if method == "notifications/message":
                self.log(f"[{params.get('level')}] {encode_json(params.get('data')).decode()[:2000]}")

    def failed(self, request_id: Any, error: LinkError) -> None:
        if request_id is None and len(self.requests) == 1:
            request_id = next(iter(self.requests))
        if (request := self.requests.pop(request_id, None)) and not request.response.done():
            request.response.set_exception(error)

    def closed(self, error: LinkError) -> None:
        if self.failure is None:
            self._fail_all(error)
            self._listener.lost(self, error)

    def log(self, text: str) -> None:
        self._log(text)
        if self.overhear:
            self.overhear(text)

    def _listening_call(self, params: JSON) -> Call | None:
        """The client's own `subscriptions/listen` that a notification is tagged with."""
        number = meta.get(SUBSCRIPTION_KEY) if type(meta := params.get("_meta")) is dict else None
        call = request.call if type(number) is int and (request := self.requests.get(number)) else None
        return call if call and call.method == _LISTEN else None

    def _masked(self, message: JSON) -> JSON:
        masked: JSON = self.secrets.withhold(message)
        if masked is message:
            return message
        # These only go back to the server, which must know them again.
        if "id" in message:
            masked["id"] = message["id"]
        if type(result := message.get("result")) is dict and "nextCursor" in result and self._is_listing(message):
            masked["result"]["nextCursor"] = result["nextCursor"]
        return masked

    def _is_listing(self, response: JSON) -> bool:
        """Whether it answers a request of KOTA's own, and so reaches no client."""
        request = self.requests.get(number) if type(number := response.get("id")) is int else None
        return request is not None and request.call is None

    def _settle(self, response: JSON) -> None:
        number = response.get("id")
        if type(number) is not int:
            if type(number) is not str or not number.isdecimal() or len(number) > 18:
                return
            number = int(number)  # some servers turn ids into strings
        request = self.requests.pop(number, None)
        if request is None or request.response.done():
            self._abandoned.pop(number, None)
        elif type(result := response.get("result")) is dict:
            request.response.set_result(result)
        elif result == []:  # PHP's empty object
            request.response.set_result({})
        elif "error" in response:
            request.response.set_exception(ProtocolError.from_wire(response["error"]))
        else:
            request.response.set_exception(LinkError("sent a response whose result is not an object."))

    def _fail_all(self, error: LinkError) -> None:
        self.failure = self.failure or error
        if self._timer:
            self._timer.cancel()
        for number in list(self.requests):
            self.failed(number, LinkError(str(error)))
        for question in self._questions.values():
            question.cancel()

    def _wake_at(self, due: float) -> None:
        # One timer serves all requests: setting one for each would cost every call more than its routing does.
        if self._timer:
            self._timer.cancel()
        self._timer, self._timer_due = self._loop.call_at(due, self._expire), due

    def _expire(self) -> None:
        self._timer, now = None, self._loop.time()
        for number, request in list(self.requests.items()):
            if request.questions:  # the wait is for a person, not for the server
                request.deadline = now + request.timeout
            elif request.deadline <= now:
                self._abandon(number, "It timed out.")
                problem = f"timed out: no answer or progress in {request.timeout:g} s. The call may have run."
                self.failed(number, LinkError(problem))
        if self.requests:
            self._wake_at(max(now + 0.002, min(request.deadline for request in self.requests.values())))

    def _abandon(self, number: int, reason: str) -> None:
        if (request := self.requests.get(number)) is None:
            return
        self.notify("notifications/cancelled", {"requestId": number, "reason": reason})
        if request.call:
            self._forget_abandoned()
            self._abandoned[number] = request.call.connection, self._loop.time() + _ABANDONED_SECONDS

    def _forget_abandoned(self) -> None:
        now = self._loop.time()
        for number in list(itertools.takewhile(lambda key: self._abandoned[key][1] < now, self._abandoned)):
            del self._abandoned[number]

    def _cause(self, related_id: Any, params: JSON) -> tuple[_Request | None, Call | None]:
        """The call that a message from the server belongs to. With several clients in flight there is no telling."""
        if related_id is not None:
            request = self.requests.get(related_id)
            return request, request.call if request else None
        if type(meta := params.get("_meta")) is dict and type(task := meta.get(RELATED_TASK_KEY)) is dict:
            task_id = str(task.get("taskId"))
            awaiting = (each for each in reversed(self.requests.values()) if each.call and each.task_id == task_id)
            if request := next(awaiting, None):
                return request, request.call
            return None, self._listener.call_between_calls(task_id)
        self._forget_abandoned()
        calls = [(each, each.call) for each in self.requests.values() if each.call and each.call.method != _LISTEN]
        clients = {call.connection for _, call in calls} | {client for client, _ in self._abandoned.values()}
        if calls and len(clients) == 1:
            return calls[-1]
        return None, self._listener.call_between_calls(None)

    def _take_question(self, question_id: Any, method: str, params: JSON, related_id: Any) -> None:
        if method == "ping":
            self._send({"id": question_id, "result": {}})
        elif method.startswith(_ONLY_SERVERS_ANSWER):  # such as a request of ours that it has echoed
            self._send({"id": question_id, "error": {"code": METHOD_NOT_FOUND, "message": "Method not found."}})
        elif len(self._questions) >= _MOST_QUESTIONS or question_id in self._questions:
            self._send({"id": question_id, "error": {"code": INTERNAL_ERROR, "message": "Too many open requests."}})
        else:
            request, call = self._cause(related_id, params)
            suspects = []
            if self.is_shared and call is None and related_id is None and not self._abandoned:
                suspects = [each for each in self.requests.values() if each.call]
            task = self._loop.create_task(self._answer(question_id, method, params, request, call, suspects))
            self._questions[question_id] = task
            task.add_done_callback(lambda _: self._questions.pop(question_id))

    async def _answer(
        self,
        question_id: Any,
        method: str,
        params: JSON,
        request: _Request | None,
        call: Call | None,
        suspects: list[_Request],
    ) -> None:
        if suspects and (request := await _left_waiting(suspects)):
            call = request.call
        asking = asyncio.ensure_future(self._listener.ask(self, call, method, params))
        if request:
            request.questions += 1
        try:
            # A question ends with its call, unless it is one that a server asks for itself.
            ends_with = [request.response] if request and method != "roots/list" else []
            await asyncio.wait([asking, *ends_with], return_when=asyncio.FIRST_COMPLETED)
            if not asking.done():
                raise ProtocolError(INTERNAL_ERROR, "The call that this request belongs to has ended.")
            self._send({"id": question_id, "result": asking.result()})
        except ProtocolError as error:
            self._send({"id": question_id, "error": error.to_wire()})
        finally:
            asking.cancel()
            if request:
                request.questions -= 1
                request.deadline = self._loop.time() + request.timeout

    def _send(self, message: JSON) -> None:
        with contextlib.suppress(LinkError):  # whoever waits on this link hears of its failure anyway
            self.link.send(message := {"jsonrpc": "2.0", **message})
            if self._tap.readers:
                self._copy("sent", message)

    def _copy(self, direction: str, message: JSON) -> None:
        self._tap.copy(
            direction, message, self.secrets, getattr(getattr(self, "link", None), "pid", None) or os.getpid()
        )

    def own_params(self, params: JSON) -> JSON:
        """Params for a request that KOTA makes for itself."""
        return (
            eras.for_stateless_server(params, None, self.persona.client_info, self.offered)
            if self.stateless
            else params
        )
