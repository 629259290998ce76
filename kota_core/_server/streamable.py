"""The Streamable HTTP transport at /mcp: sessions for the handshake era, single requests for the stateless one."""

import base64
import time
from collections.abc import Mapping
from functools import lru_cache

from kota_core import wire
from kota_core._base.errors import ProtocolError
from kota_core._base.json import JSON, encode_json, has_more_values
from kota_core._model.callers import Caller, Endpoint, endpoint_of
from kota_core._server import pacing, protocol
from kota_core._server.asgi import JSON_TYPE, Refusal, Request, ResponseStream, parse_query
from kota_core._server.http_session import HttpSession, always_ok
from kota_core._server.messages import BadMessage, read_message
from kota_core._server.requests import start
from kota_core._server.server import Server
from kota_core._server.session import Session
from kota_core._server.session_table import HttpSessions
from kota_core.wire import INVALID_REQUEST, METHOD_NOT_FOUND

_SMALL_BYTES = 16 << 10
# A stream's request is in memory for as long as the stream is open, and a token needs no grant to open one.
_MOST_STREAM_BYTES, _MOST_STREAM_VALUES = 256 << 10, 5000
_STATELESS_STATUS = {
    wire.HEADER_MISMATCH: 400,
    wire.MISSING_CAPABILITY: 400,
    wire.UNSUPPORTED_VERSION: 400,
    METHOD_NOT_FOUND: 404,
}


class StreamableHttp:
    def __init__(self, server: Server, options: Mapping[str, str]) -> None:
        self._server = server
        self._options = options
        self._endpoint_for = lru_cache(256)(self._parse_endpoint)
        self._limit = server.options.max_request_bytes
        self.sessions = HttpSessions(server)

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
        extra, lasting = [], None
        if opening and "id" in message:
            session_id, opened = self.sessions.open(caller, self._endpoint_of(request))
            session, extra = opened.session, [(b"mcp-session-id", session_id.encode())]
        elif "mcp-session-id" in headers:
            session = (lasting := self._find_session(request, caller)).session
            session.endpoint = self._endpoint_of(request) if request.scope["query_string"] else session.endpoint
        else:
            session = self._single_use_session(request)
        if "id" in message and "method" in message:
            reply = ResponseStream(request, streams=_accepts_events(headers))
            if lasting:
                await lasting.answer(request, message, caller, reply)
                return
            if not start(session, message, caller, reply, size=request.size) and request.visit:
                request.visit.charge(pacing.REFUSAL_SECONDS)
            if not await reply.deliver(always_ok, extra):
                session.give_up_asking(reply)
        else:
            session.hear(message)
            await request.respond(202)

    def _parse(self, request: Request, body: bytes) -> JSON:
        if len(body) < _SMALL_BYTES:
            return read_message(body)
        began, most = time.thread_time(), self._server.options.max_request_values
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
            await request.respond(202)
            return
        try:
            _check_headers(message, request.headers)
        except ProtocolError as error:
            status = _STATELESS_STATUS.get(error.code, 400)
            await request.respond(status, encode_json(protocol.error_response(message["id"], error)), [JSON_TYPE])
            return
        session = self._single_use_session(request)
        streams = message["method"] == "subscriptions/listen" or _accepts_events(request.headers)
        reply = ResponseStream(request, streams=streams)
        is_started = start(session, message, caller, reply, request.headers, size=request.size)
        if request.visit and not is_started:
            request.visit.charge(pacing.REFUSAL_SECONDS)
        elif request.visit and message["method"] == "subscriptions/listen":  # a call that was admitted gets its answer
            request.visit.end_if_revoked(reply.abandon)
        try:
            await reply.deliver(_stateless_status)
        finally:
            if session.running:
                session.close()

    def _endpoint_of(self, request: Request) -> Endpoint:
        return self._endpoint_for(request.scope["query_string"])

    def _parse_endpoint(self, query: bytes) -> Endpoint:
        return endpoint_of({**self._options, **parse_query(query)})

    def _single_use_session(self, request: Request) -> Session:
        return Session(self._server, self._endpoint_of(request), _nowhere)

    def _find_session(self, request: Request, caller: Caller) -> HttpSession:
        return self.sessions.find(caller, request.headers["mcp-session-id"])


def _check_stream_size(body: bytes) -> None:
    if len(body) > _MOST_STREAM_BYTES or has_more_values(body, _MOST_STREAM_VALUES):
        limit = f"{_MOST_STREAM_BYTES} bytes and {_MOST_STREAM_VALUES} JSON values"
        raise Refusal(413, f"subscriptions/listen takes up to {limit}. Spread its URIs over several streams.")


def _check_headers(message: JSON, headers: Mapping[str, str]) -> None:
    """A stateless request repeats parts of its body in headers, for proxies to route by. They must agree."""
    if "method" not in message:
        raise ProtocolError(INVALID_REQUEST, "A stateless client sends no responses.")
    method, params = message["method"], message["params"]
    protocol.check_envelope(params.get("_meta"))
    version = params["_meta"][wire.VERSION_KEY]
    pairs = [("MCP-Protocol-Version", headers.get("mcp-protocol-version"), version)]
    pairs.append(("Mcp-Method", headers.get("mcp-method"), method))
    if method in wire.NAME_FIELDS and (name := params.get(wire.NAME_FIELDS[method])) is not None:
        pairs.append(("Mcp-Name", _decoded(headers.get("mcp-name", "")), name))
    for header, sent, in_body in pairs:
        if sent is None or sent.strip() != str(in_body).strip():
            raise ProtocolError(wire.HEADER_MISMATCH, f"The {header} header is missing, or differs from the body.")
    protocol.check_version(version)
    if method == "initialize":
        raise ProtocolError(METHOD_NOT_FOUND, "Method not found in this version of the protocol: initialize")


def _decoded(value: str) -> str | None:
    if not (value.startswith("=?base64?") and value.endswith("?=")):
        return value
    try:
        return base64.b64decode(value[9:-2], validate=True).decode()
    except ValueError:
        return None


def _accepts_events(headers: Mapping[str, str]) -> bool:
    return "text/event-stream" in headers.get("accept", "")


def _stateless_status(response: JSON) -> int:
    return _STATELESS_STATUS.get(response["error"]["code"], 200) if "error" in response else 200


def _nowhere(_: JSON) -> bool:
    return False
