"""A client of the owner's that sends one message a line: on stdio, or on a socket that a plugin has accepted."""

import asyncio
import contextlib
from collections.abc import Callable

from kota_core._api.callers import OWNER, Endpoint
from kota_core._api.gateway import Gateway
from kota_core._api.sessions import Origin
from kota_core._base.json import JSON, encode_json
from kota_core._base.lines import LineReader
from kota_core._mcp import protocol
from kota_core._mcp.messages import BadMessage, read_message, write_response
from kota_core.wire import INVALID_REQUEST

MAX_LINE_BYTES = 64 << 20
HIGH_WATER = 4 << 20


class LineClient:
    """Feed `lines` what the client sends. `write` gets each line for it."""

    def __init__(self, gateway: Gateway, origin: Origin, endpoint: Endpoint, write: Callable[[bytes], None]) -> None:
        self.connection = gateway.connect(origin, endpoint, self.send)
        """Close it when the client has gone."""
        self.lines = LineReader(MAX_LINE_BYTES, self._on_line, self._on_oversize)
        """Splits what it is fed, and has each message taken."""
        self._write = write

    def send(self, message: JSON) -> bool:
        """Send a notification or a request. False if the client is not reading."""
        if self.connection.is_congested and message["method"] not in protocol.LISTEN_FLAGS:
            return False
        self._write(encode_json(message) + b"\n")
        return True

    def finish(self, response: JSON | None) -> None:
        """Send a response."""
        if response is not None:
            self._write(write_response(response) + b"\n")

    def _on_line(self, line: bytes) -> None:
        try:
            message = read_message(line)
        except BadMessage as bad:
            if line.strip():
                self.finish(bad.response)
            return
        self.take(message)

    def take(self, message: JSON) -> None:
        """Hand a well-formed message to the connection."""
        if "id" in message and "method" in message:
            self.connection.start(message, OWNER, self)
        else:
            self.connection.hear(message, OWNER)

    def _on_oversize(self, request_id: int | str | None) -> None:
        problem = f"The message is larger than {MAX_LINE_BYTES >> 20} MiB."
        self.finish(BadMessage(request_id, INVALID_REQUEST, problem).response)


async def serve_stream(
    gateway: Gateway, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, origin: Origin, endpoint: Endpoint
) -> None:
    transport, draining = writer.transport, set[asyncio.Task[None]]()
    transport.set_write_buffer_limits(HIGH_WATER)

    async def until_read() -> None:
        with contextlib.suppress(OSError):
            await writer.drain()
        client.connection.is_congested = False

    def write(data: bytes) -> None:
        if not transport.is_closing():
            transport.write(data)
        if transport.get_write_buffer_size() > HIGH_WATER and not client.connection.is_congested:
            client.connection.is_congested = True
            draining.add(task := asyncio.create_task(until_read()))
            task.add_done_callback(draining.discard)

    client = LineClient(gateway, origin, endpoint, write)
    with contextlib.closing(client.connection), contextlib.suppress(OSError):
        while data := await reader.read(1 << 18):
            client.lines.feed(data)
            await writer.drain()
