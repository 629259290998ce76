"""One client's messages, with what the next resident needs to go on where this one has stopped."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from kota_core import (
    JSON,
    Caller,
    Endpoint,
    Gateway,
    KotaError,
    LineReader,
    Origin,
    ProtocolError,
    decode_json,
    encode_json,
    wire,
)
from kota_core.transport import LISTEN_FLAGS, LineClient, error_response, working_for, write_response
from kota_resident._hooks import ERRANDS
from kota_resident._record import Slot
from kota_resident._streams import Streams

_OWNER = Caller()
_LASTING = frozenset({"initialize", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"})
_LISTS = ("tools/list", "prompts/list", "resources/list", "resources/templates/list")
_LISTEN, _ACKNOWLEDGED = "subscriptions/listen", "notifications/subscriptions/acknowledged"
# These run nothing, so the next resident answers them in place of one that has died.
_REPEATABLE = frozenset({*_LASTING, *_LISTS, _LISTEN, "server/discover", "ping"})
_ENVELOPE = (wire.VERSION_KEY, wire.CAPABILITIES_KEY, wire.CLIENT_INFO_KEY)
_MAY_HAVE_RUN = "KOTA's gateway ended before it answered. The call may have run."
_NOT_RUN = "KOTA's gateway ended while it read this request. It was not run."
_GREETING_SECONDS = 30


class _Unheard:
    """Implements `Reply` for a request that is repeated for the gateway's sake, and not the client's."""

    def __init__(self, send: Callable[[JSON], bool]) -> None:
        self.send, self.is_done = send, asyncio.Event()

    def finish(self, response: JSON | None) -> None:
        self.is_done.set()


class Conversation(LineClient):
    def __init__(self, gateway: Gateway, origin: Origin, endpoint: Endpoint, streams: Streams, notes: Slot) -> None:
        super().__init__(gateway, origin, endpoint, streams.write)
        self.refusal: str | None = None
        """If there is one, it is the answer to each new request."""
        self.is_moving = False
        """If so, what the next resident can answer is left to that."""
        self._gateway, self._streams = gateway, streams
        self._notes: Slot | None = notes
        self._session = session = self.connection.session
        before = notes.read() or {}
        self._lasting: dict[tuple[str, str], JSON] = before.get("lasting", {})
        self._changing: list[str] = before.get("changing", [])
        """The lists that the client was told may change."""
        self._envelope: JSON | None = before.get("envelope")
        self._acknowledged: list[Any] = before.get("acknowledged", [])
        self._marks: set[str] = set()
        self._errands: set[asyncio.Task[None]] = set()
        session.id = str(origin.client)
        session.marks |= before.get("marks", set())
        session.state(_Peers).add(self)
        self.connection.kept, self.connection.on_keep = before.get("kept", {}), self.save_notes
        self.connection.on_close(self._end_errands)
        self.save_notes()

    def take(self, message: JSON) -> None:
        method, requests = message.get("method"), self._streams.requests
        if method is None:
            with contextlib.suppress(ValueError):
                self._streams.questions.remove(message.get("id"))
        elif "id" not in message:
            if method == "notifications/cancelled" and type(ended := message["params"].get("requestId")) in (int, str):
                requests.pop(ended, None)
        else:
            requests.setdefault(message["id"], encode_json(message) if method in _REPEATABLE else None)
            if self._envelope is None:
                self._note_era(message)
            if self.refusal:
                self._fail(message["id"], self.refusal)
            elif method[:5] != "kota/" or not self._run_errand(message, self):
                self.connection.start(message, _OWNER, self)
            return
        self.connection.hear(message, _OWNER)

    def send(self, message: JSON) -> bool:
        if "id" in message:
            self._streams.questions.append(message["id"])
        elif message["method"] == "notifications/cancelled":
            with contextlib.suppress(ValueError):
                self._streams.questions.remove(message["params"].get("requestId"))
        elif message["method"] == _ACKNOWLEDGED:
            if (listen := message["params"]["_meta"][wire.SUBSCRIPTION_KEY]) in self._acknowledged:
                self._announce_changes_to(listen, message["params"]["notifications"])
                return True
            self._acknowledged = [listen, *filter(self._streams.requests.__contains__, self._acknowledged)]
            self.save_notes()
        return super().send(message)

    def finish(self, response: JSON | None) -> None:
        if response is None or (self.is_moving and self._streams.requests.get(response["id"])):
            return
        if self._session.marks != self._marks:  # a mark holds from this answer on, on any of the session's entries
            for each in self._session.state(_Peers):
                each.save_notes()
            self._gateway.process.changed()
        if (request := self._streams.requests.get(response["id"])) and "result" in response:
            self._remember(decode_json(request), response["result"])
        self._streams.write(write_response(response) + b"\n", response["id"])

    def save_notes(self) -> None:
        self._marks = set(self._session.marks)
        notes: JSON = {"session": self._session.id, "marks": self._marks, "envelope": self._envelope}
        notes |= {"lasting": self._lasting, "changing": self._changing, "acknowledged": self._acknowledged}
        if self._notes and not self._notes.save(notes | {"kept": self.connection.kept}):
            self._notes.save(notes)

    def stop_saving(self) -> None:
        """The record is about to be closed, or to be the next resident's."""
        self._notes = None
        self._session.state(_Peers).discard(self)

    async def resume(self) -> None:
        """Settle what the last resident has left open, and tell this one what the client had told that."""
        streams, before = self._streams, self._streams.before
        if before.is_output_cut:
            streams.write(b"\n")
        for question in before.questions:
            params = {"requestId": question, "reason": "KOTA's gateway has ended."}
            self.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params})
        for lost in [key for key, request in before.requests.items() if request is None]:
            self._fail(lost, _MAY_HAVE_RUN)
        for key in self.connection.kept.get("bundles", ()):
            with contextlib.suppress(KotaError):
                await self._gateway.bundles.enable(key, persist=False)
        await self._replay()
        for request in filter(None, before.requests.values()):
            self.take(decode_json(request))
        for kind in self._changing:  # the settings may be others now
            self.send({"jsonrpc": "2.0", "method": f"notifications/{kind}/list_changed", "params": {}})

    def reader(self) -> Callable[[bytes], None]:
        """What takes the client's bytes, from the middle of the line that the last resident had begun."""
        before = self._streams.before
        if before.is_line_whole:
            self.lines.feed(before.edges)
            return self.lines.feed

        def refuse(request_id: int | str | None) -> None:
            if request_id is not None and request_id not in before.questions:
                self._fail(request_id, _NOT_RUN)

        def skip_line(data: bytes) -> None:
            end, newline, rest = data.partition(b"\n")
            torn.feed(end + newline)
            if newline:
                self._streams.on_data = self.lines.feed
                self.lines.feed(rest)

        (torn := LineReader(0, bool, refuse)).feed(before.edges)
        return skip_line

    async def _replay(self) -> None:
        requests = list(self._lasting.values())
        if requests or self._envelope:  # a list has the toolbox take up the servers that were running
            requests.append({"method": "tools/list", "params": {"_meta": self._envelope} if self._envelope else {}})
        for number, request in enumerate(requests):
            request, reply = request | {"id": f"kota-again-{self._gateway.process.id}-{number}"}, _Unheard(self.send)
            if not self._run_errand(request, reply):
                self.connection.start(request, _OWNER, reply)
            if request["method"] == "initialize":  # a call before it would be that of a client who can be asked nothing
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(reply.is_done.wait(), _GREETING_SECONDS)

    def _note_era(self, request: JSON) -> None:
        meta = request["params"].get("_meta") or {}
        if request["method"] == "initialize" or wire.VERSION_KEY in meta:
            self._envelope = {key: meta[key] for key in _ENVELOPE if key in meta and request["method"] != "initialize"}
            self.save_notes()

    def _remember(self, request: JSON, result: JSON) -> None:
        method, uri = request["method"], str(request["params"].get("uri"))
        if method == "resources/unsubscribe":
            self._lasting.pop(("resources/subscribe", uri), None)
        elif method in _LASTING or method[:5] == "kota/":
            self._lasting[method, uri] = request
        else:
            return
        if method == "initialize":
            told = result.get("capabilities") or {}
            self._changing = [
                kind for kind in ("tools", "prompts", "resources") if (told.get(kind) or {}).get("listChanged")
            ]
        self.save_notes()

    def _announce_changes_to(self, listen: object, granted: JSON) -> None:
        for method in (method for method, flag in LISTEN_FLAGS.items() if granted.get(flag)):
            self.send({"jsonrpc": "2.0", "method": method, "params": {"_meta": {wire.SUBSCRIPTION_KEY: listen}}})

    def _fail(self, request_id: object, problem: str) -> None:
        self.finish(error_response(request_id, ProtocolError(wire.INTERNAL_ERROR, problem)))

    def _run_errand(self, request: JSON, reply: "Conversation | _Unheard") -> bool:
        """An errand lasts as long as its connection, so the next resident is sent it too."""
        if (errand := dict(self._gateway.collect(ERRANDS)).get(request["method"])) is None:
            return False

        async def run() -> None:
            try:
                reply.finish(
                    {"jsonrpc": "2.0", "id": request["id"], "result": await errand(self.connection, request["params"])}
                )
            except KotaError as error:
                reply.finish(error_response(request["id"], ProtocolError(wire.INTERNAL_ERROR, str(error))))

        if reply is self:
            self._streams.requests[request["id"]] = encode_json(request)
        with working_for(self.connection):
            self._errands.add(task := asyncio.create_task(run()))
        task.add_done_callback(self._errands.discard)
        return True

    def _end_errands(self) -> None:
        for task in self._errands:
            task.cancel()


class _Peers(set[Conversation]):
    """A session's state: the conversations of its entries."""
