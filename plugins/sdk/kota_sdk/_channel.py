"""Running one request on an `MCPServer` of the official SDK. All use of the SDK's lower layers is in this file."""

import contextlib
import itertools
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

import anyio
from mcp import MCPError
from mcp.server.connection import Connection
from mcp.server.mcpserver import MCPServer
from mcp.server.runner import modern_error_data, serve_one
from mcp.shared.subscriptions import event_to_notification
from mcp.shared.transport_context import TransportContext

from kota_core import JSON, Call, ProtocolError, wire

Hear = Callable[[str, JSON], bool]
"""Takes a notification that is for every client. False if it is not one of those."""

_ENVELOPE = (wire.VERSION_KEY, wire.CAPABILITIES_KEY, wire.CLIENT_INFO_KEY, wire.LOG_LEVEL_KEY)
_request_numbers = itertools.count(1)


class _BackChannel:
    """The SDK's `DispatchContext` for one call, so that progress, logs and questions reach that call's client."""

    transport = TransportContext(kind="kota", can_send_request=True)
    can_send_request = True
    message_metadata = None

    def __init__(self, call: Call | None, hear: Hear) -> None:
        self.request_id = next(_request_numbers)
        self.progress_token = (call.params.get("_meta") or {}).get("progressToken") if call else None
        self.cancel_requested = anyio.Event()
        self._call = call
        self._hear = hear

    async def send_raw_request(self, method: str, params: Mapping[str, Any] | None, opts: object = None) -> JSON:
        if self._call is None:
            raise MCPError(code=wire.METHOD_NOT_FOUND, message="No client is waiting for this request.")
        try:
            return await self._call.ask(method, dict(params or {}))
        except ProtocolError as error:
            raise MCPError(code=error.code, message=error.message, data=error.data) from None

    async def notify(self, method: str, params: Mapping[str, Any] | None, opts: object = None) -> None:
        if not self._hear(method, dict(params or {})) and self._call:
            self._call.notify(method, dict(params or {}))

    async def progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        if self._call:
            self._call.progress(progress, total, message)


class SdkChannel:
    """Speaks the handshake era, in which a tool may ask things; the gateway translates for stateless clients."""

    def __init__(self, server: MCPServer[Any], hear: Hear) -> None:
        # The SDK has no public way to either.
        self._server, self._events = server._lowlevel_server, server._subscriptions  # noqa: SLF001
        self._hear = hear
        self._state: object = None

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Hold the server's own lifespan."""
        async with self._server.lifespan(self._server) as self._state:
            unsubscribe = self._events.subscribe(self._on_event)
            try:
                yield
            finally:
                unsubscribe()

    async def request(self, method: str, params: JSON, call: Call | None = None) -> JSON:
        """Raises `ProtocolError`."""
        meta = {key: value for key, value in (params.get("_meta") or {}).items() if key not in _ENVELOPE}
        back = _BackChannel(call, self._hear)
        client = (call.client_info, call.capabilities) if call else ({}, {})
        connection = Connection.from_envelope(wire.HANDSHAKE_VERSIONS[-1], *client, outbound=back)
        asked = {**params, "_meta": meta}
        try:
            return await serve_one(self._server, back, method, asked, connection=connection, lifespan_state=self._state)
        except Exception as error:
            raise ProtocolError.from_wire(modern_error_data(error).model_dump(mode="json")) from None

    def _on_event(self, event: Any) -> None:
        message = event_to_notification(event, {}).model_dump(mode="json", by_alias=True, exclude_none=True)
        self._hear(message["method"], {key: value for key, value in message["params"].items() if key != "_meta"})
