"""The Streamable HTTP transport at /mcp: sessions for the handshake era, single requests for the stateless one."""

import contextlib
import time
from collections.abc import Mapping
from functools import lru_cache

from kota_core import JSON, Caller, Endpoint, Gateway, ProtocolError, encode_json, has_more_values, wire
from kota_core.transport import BadMessage, OpenConnection, Running, error_response, read_message
from kota_core.wire import METHOD_NOT_FOUND
from kota_serve import _pacing as pacing
from kota_serve._asgi import JSON_TYPE, Headers, Refusal, Request, ResponseStream, parse_query
from kota_serve._headers import Sent, check_headers
from kota_serve._http_session import HttpSession, always_ok
from kota_serve._session_table import HttpSessions
from kota_serve._shares import Shares

_SMALL_BYTES = 16 << 10
# A stream's request is in memory for as long as the stream is open, and a token needs no grant to open one.
_MOST_STREAM_BYTES, _MOST_STREAM_VALUES = 256 << 10, 5000
_NOTIFYING_SECONDS = 30
_STATELESS_STATUS = {
    wire.HEADER_MISMATCH: 400,
    wire.MISSING_CAPABILITY: 400,
    wire.UNSUPPORTED_VERSION: 400,
    METHOD_NOT_FOUND: 404,
}


class StreamableHttp:
    def __init__(self, gateway: Gateway, options: Mapping[str, str]) -> None:
        self._settings = gateway.process.settings
        self._shares = Shares(gateway)
        self._options = options
        self._endpoint_for = lru_cache(256)(self._parse_endpoint)
        self._limit = gateway.process.settings.max_request_bytes
        self.sessions = HttpSessions(gateway, self._shares)

    async def handle(self, request: Request, caller: Caller) -> None:
        method = request.scope["method"]
        if method == "POST":
            await self._post(request, caller)
        elif method not in ("GET", "DELETE") or "mcp-session-id" not in request.headers:
            raise Refusal(405, "POST JSON-RPC messages here. GET and DELETE need an Mcp-Session-Id.", {"allow": "POST"})
        elif method == "GET":
            await self._find_session(request, caller).listen(request)
        else:
            self._find_session(request, caller)
            self.sessions.end(caller.identity, request.headers["mcp-session-id"])
            await request.respond(200)

    async def _post(self, request: Request, caller: Caller) -> None:
        headers = request.headers
        if not headers.get("content-type", "").lower().startswith("application/json"):
            raise Refusal(415, "Send Content-Type: application/json.")
        try:
            message = self._parse(request, await request.body(self._limit))
        except BadMessage as bad:
            await request.respond(400, encode_json(bad.response), [JSON_TYPE])
            return
        if request.visit and message.get("method") in ("initialize", "subscriptions/listen"):
            request.visit.charge(pacing.OPENING_SECONDS)
        version = headers.get("mcp-protocol-version")
        enveloped = "method" in message and wire.VERSION_KEY in (message["params"].get("_meta") or ())
        opening = message.get("method") == "initialize" and not enveloped
        if enveloped or not (opening or version is None or version in wire.HANDSHAKE_VERSIONS):
            await self._post_stateless(request, message, caller)
            return
        is_request = "id" in message and "method" in message
        if opening and is_request:
            session_id, opened = self.sessions.open(caller, self._endpoint_of(request))
            reply = ResponseStream(request, streams=_accepts_events(headers))
            self._shares.start(opened.connection, message, caller, reply, request)
            await _deliver(opened.connection, reply, [(b"mcp-session-id", session_id.encode())])
        elif "mcp-session-id" in headers:
            session = self._find_session(request, caller)
            if request.scope["query_string"]:
                session.connection.endpoint = self._endpoint_of(request)
            if is_request:
                await session.answer(
                    request, message, caller, ResponseStream(request, streams=_accepts_events(headers))
                )
            else:
                session.connection.hear(message, caller)
                await request.respond(202)
        elif is_request:
            connection = self.sessions.for_one_request(caller, self._endpoint_of(request))
            reply = ResponseStream(request, streams=_accepts_events(headers))
            _close_after(connection, self._shares.start(connection, message, caller, reply, request))
            await _deliver(connection, reply)
        else:
            await self._hear_once(request, message, caller)

    async def _hear_once(self, request: Request, message: JSON, caller: Caller) -> None:
        with contextlib.closing(self.sessions.for_one_request(caller, self._endpoint_of(request))) as connection:
            connection.hear(message, caller)
            if not connection.is_idle:  # it is on its way to a server
                await connection.drain(_NOTIFYING_SECONDS)
        await request.respond(202)

    def _parse(self, request: Request, body: bytes) -> JSON:
        if len(body) < _SMALL_BYTES:
            return read_message(body)
        began, most = time.thread_time(), self._settings.max_request_values
        try:
            if has_more_values(body, most):
                advice = "max_request_values in kota.toml sets the limit."
                raise Refusal(413, f"The request has more than {most:,} JSON values. {advice}")
            message = read_message(body)
            if request.visit and message.get("method") == "subscriptions/listen":
                _check_stream_size(body)
            return message
        finally:
            if request.visit:
                request.visit.charge((time.thread_time() - began) * pacing.PARSING_FACTOR)

    async def _post_stateless(self, request: Request, message: JSON, caller: Caller) -> None:
        if "id" not in message:
            await self._hear_once(request, message, caller)
            return
        try:
            check_headers(message, request.headers)
        except ProtocolError as error:
            status = _STATELESS_STATUS.get(error.code, 400)
            await request.respond(status, encode_json(error_response(message["id"], error)), [JSON_TYPE])
            return
        connection = self.sessions.for_one_request(caller, self._endpoint_of(request))
        connection.state(Sent).headers = request.headers
        is_stream = message["method"] == "subscriptions/listen"
        reply = ResponseStream(request, streams=is_stream or _accepts_events(request.headers))
        running = self._shares.start(connection, message, caller, reply, request)
        if request.visit and running and is_stream:  # a call that was admitted gets its answer
            request.visit.end_if_revoked(reply.abandon)
        try:
            await reply.deliver(_stateless_status)
        finally:
            # In this era, a client that disconnects has cancelled. A call that is parked goes on.
            _close_after(connection, running if connection.is_idle else None)

    def _endpoint_of(self, request: Request) -> Endpoint:
        return self._endpoint_for(request.scope["query_string"])

    def _parse_endpoint(self, query: bytes) -> Endpoint:
        return Endpoint.of({**self._options, **parse_query(query)})

    def _find_session(self, request: Request, caller: Caller) -> HttpSession:
        return self.sessions.find(caller, request.headers["mcp-session-id"])


def _check_stream_size(body: bytes) -> None:
    if len(body) > _MOST_STREAM_BYTES or has_more_values(body, _MOST_STREAM_VALUES):
        limit = f"{_MOST_STREAM_BYTES} bytes and {_MOST_STREAM_VALUES} JSON values"
        raise Refusal(413, f"subscriptions/listen takes up to {limit}. Spread its URIs over several streams.")


def _accepts_events(headers: Mapping[str, str]) -> bool:
    return "text/event-stream" in headers.get("accept", "")


def _stateless_status(response: JSON) -> int:
    return _STATELESS_STATUS.get(response["error"]["code"], 200) if "error" in response else 200


async def _deliver(connection: OpenConnection, reply: ResponseStream, headers: Headers = ()) -> None:
    if not await reply.deliver(always_ok, headers):
        connection.give_up_asking(reply)


def _close_after(connection: OpenConnection, running: Running | None) -> None:
    if running and not running.task.done():
        running.task.add_done_callback(lambda _: connection.close())
    else:
        connection.close()
