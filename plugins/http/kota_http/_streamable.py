"""A link over Streamable HTTP, in either era: a POST for each message, and in a session a stream for the rest."""

import asyncio
import base64
import contextlib
import importlib
from types import ModuleType
from typing import TYPE_CHECKING, Any

from kota_core import JSON, LinkError, encode_json, wire
from kota_http._events import EventParser
from kota_http._remote import Remote, parse_messages
from kota_http._sessions import check_session, ended

if TYPE_CHECKING:
    from kota_http._client import Answer

_POST_HEADERS = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
_MOST_IDLE_RESUMPTIONS = 100
_LONGEST_RETRY_SECONDS = 30
_OPEN_SECONDS = 1


class StreamableLink:
    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._events = remote.events
        self._session: dict[str, str] = {}
        """The headers of a handshake-era session."""
        self._requests: dict[Any, tuple[asyncio.Task[None], JSON]] = {}
        self._initializing: asyncio.Task[None] | None = None
        self._mirrored: dict[str, JSON] = {}
        """The input schemas of the tools that want arguments repeated in headers."""
        self._inbound: ModuleType | None = None

    def send(self, message: JSON) -> None:
        method = message.get("method")
        if method == "notifications/cancelled" and (open_request := self._requests.pop(_cancelled(message), None)):
            open_request[0].cancel()
            if _stateless_version(open_request[1]):  # in that era, closing the stream is the cancellation
                return
        if method == "notifications/initialized":
            self._initializing = self._remote.spawn(self._begin_session(message))
            return
        task = self._remote.spawn(self._deliver(message))
        if method and "id" in message:
            self._requests[message["id"]] = task, message

    async def close(self) -> None:
        if "mcp-session-id" in self._session:
            with contextlib.suppress(LinkError, TimeoutError):
                async with asyncio.timeout(0.75):
                    with await self._remote.ask("DELETE", self._session):
                        self._session = {}
        await self._remote.close()

    async def _begin_session(self, initialized: JSON) -> None:
        """Requests wait for this, so that the server has been told, and can send what they cause."""
        with contextlib.suppress(LinkError):
            await self._post(initialized, None)
        opened = asyncio.Event()
        self._remote.spawn(self._keep_listening(opened))
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(opened.wait(), _OPEN_SECONDS)

    async def _deliver(self, message: JSON) -> None:
        request_id = message.get("id") if "method" in message else None
        try:
            if request_id is not None and self._initializing and not self._initializing.done():
                await asyncio.wait([self._initializing])
            await self._post(message, request_id)
        except LinkError as error:
            if request_id in self._requests:
                self._events.failed(request_id, error)
        finally:
            self._requests.pop(request_id, None)

    async def _post(self, message: JSON, request_id: Any) -> None:
        remote = self._remote
        with await remote.ask("POST", await self._headers(message), encode_json(message)) as answer:
            if message.get("method") == "initialize" and "mcp-session-id" in answer.headers:
                self._session["mcp-session-id"] = answer.headers["mcp-session-id"]
            if not (answer.is_success and _is_stream(answer)):
                await self._take_body(answer, await remote.body_of(answer), request_id)
                return
            parser = remote.new_parser()
            try:
                await self._take_events(answer, parser, request_id)
            except LinkError:
                if not parser.last_id:
                    raise
        if request_id in self._requests:
            await self._resume(parser, request_id)

    async def _take_body(self, answer: "Answer", body: bytes, request_id: Any) -> None:
        messages = parse_messages(body)
        if request_id is not None and not (answer.is_success and all("error" not in each for each in messages)):
            await self._check_session(answer, messages, request_id)
        for message in messages:
            if "error" in message and (not answer.is_success or message.get("id") is None):
                message["id"] = request_id  # a refusal may come before the server has read the id
            self._receive(message, request_id)
        if request_id in self._requests:
            raise self._remote.refusal(answer, body)

    async def _check_session(self, answer: "Answer", messages: list[JSON], request_id: Any) -> None:
        if answer.was_sent_with("mcp-session-id"):
            await check_session(self._remote, _POST_HEADERS | self._session, answer.status_code, messages, request_id)

    async def _has_expired(self, answer: "Answer") -> bool:
        try:
            await self._check_session(answer, parse_messages(await self._remote.read(answer)), None)
        except LinkError as error:
            return error.expired
        return False

    async def _take_events(self, answer: "Answer", parser: EventParser, request_id: Any) -> None:
        async with contextlib.aclosing(self._remote.read_events(answer, parser)) as events:
            async for event in events:
                for message in self._remote.messages_in(event, request_id):
                    self._receive(message, request_id)
                if event.data is None and request_id is not None:
                    self._requests.pop(request_id, None)
                if request_id is not None and request_id not in self._requests:
                    break
            # Reading on to the end lets the connection be used again; but a server may never end the stream.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0.5):
                    async for _ in events:
                        pass

    async def _resume(self, parser: EventParser, request_id: Any) -> None:
        """Fetch the rest of a stream that the server has closed early. The request itself is never sent again."""
        idle = 0
        while parser.last_id and self._session and idle < _MOST_IDLE_RESUMPTIONS:
            last_id = parser.last_id
            await asyncio.sleep(parser.retry_seconds)
            with contextlib.suppress(LinkError), await self._remote.ask("GET", self._stream_headers(parser)) as answer:
                if answer.is_success and _is_stream(answer):
                    await self._take_events(answer, parser, request_id)
                    if request_id not in self._requests:
                        return
                    idle = idle + 1 if parser.last_id == last_id else 0
                    continue
            break
        raise LinkError("closed the stream before it answered. The call may have run.")

    async def _keep_listening(self, opened: asyncio.Event) -> None:
        parser, pause, has_worked = self._remote.new_parser(), 0.25, False
        while True:
            with contextlib.suppress(LinkError), await self._remote.ask("GET", self._stream_headers(parser)) as answer:
                opened.set()
                if answer.is_success and _is_stream(answer):
                    has_worked, pause = True, max(parser.retry_seconds / 2, 0.25)
                    await self._take_events(answer, parser, None)
                elif has_worked and await self._has_expired(answer):
                    break
                elif answer.status_code < 500 and answer.status_code not in (409, 429):
                    return  # it offers no such stream
            opened.set()
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_RETRY_SECONDS)
        while self._requests:  # each finds out for itself, and knows whether it was acted on
            await asyncio.sleep(0.1)
        self._session = {}
        self._events.closed(ended())

    def _receive(self, message: JSON, request_id: Any) -> None:
        is_response = "method" not in message and type(message.get("id")) is int
        answered = self._requests.pop(message["id"], None) if is_response else None
        if answered and isinstance(result := message.get("result"), dict):
            self._note(answered[1], result)
        self._events.received(message, request_id)

    def _note(self, request: JSON, result: JSON) -> None:
        if request["method"] == "initialize":
            self._session["mcp-protocol-version"] = _header_value(str(result.get("protocolVersion")))
        elif (
            request["method"] == "tools/list" and _stateless_version(request) and isinstance(result.get("tools"), list)
        ):
            for tool in (tool for tool in result["tools"] if isinstance(tool, dict)):
                self._mirrored.pop(name := str(tool.get("name")), None)
                if b'"x-mcp-header"' in encode_json(tool.get("inputSchema")):
                    self._mirrored[name] = tool["inputSchema"]

    async def _headers(self, message: JSON) -> dict[str, str]:
        if (version := _stateless_version(message)) is None:
            return _POST_HEADERS | self._session
        method, params = message["method"], message["params"]
        headers = _POST_HEADERS | {"mcp-protocol-version": version, "mcp-method": method}
        if method in wire.NAME_FIELDS:
            headers["mcp-name"] = _header_value(str(params.get(wire.NAME_FIELDS[method])))
        if method == "tools/call" and (schema := self._mirrored.get(params["name"])):
            sdk = self._inbound = self._inbound or await asyncio.to_thread(
                importlib.import_module, "mcp.shared.inbound"
            )
            if sdk.find_invalid_x_mcp_header(schema) is None:
                headers |= sdk.mcp_param_headers(sdk.x_mcp_header_map(schema), params.get("arguments") or {})
        return headers

    def _stream_headers(self, parser: EventParser) -> dict[str, str]:
        resumption = {"last-event-id": parser.last_id} if parser.last_id else {}
        return {"accept": "text/event-stream", **self._session, **resumption}


def _stateless_version(message: JSON) -> str | None:
    version: str | None = (message.get("params", {}).get("_meta") or {}).get(wire.VERSION_KEY)
    return version


def _cancelled(message: JSON) -> Any:
    return message["params"]["requestId"]


def _is_stream(response: "Answer") -> bool:
    return response.headers.get("content-type", "").lower().startswith("text/event-stream")


def _header_value(text: str) -> str:
    if text.isascii() and text.isprintable() and text == text.strip() and not text.startswith("=?base64?"):
        return text
    return f"=?base64?{base64.b64encode(text.encode('utf-8', 'replace')).decode()}?="
