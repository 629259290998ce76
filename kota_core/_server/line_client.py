"""A client of the owner's that sends one message a line: on stdio, or on a socket that a plugin has accepted."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping

from kota_core._base.json import JSON, encode_json
from kota_core._base.lines import LineReader
from kota_core._model.callers import OWNER, Endpoint, endpoint_of
from kota_core._server import protocol
from kota_core._server.messages import BadMessage, read_message, write_response
from kota_core._server.requests import start
from kota_core._server.server import Server
from kota_core._server.session import Session
from kota_core.wire import INVALID_REQUEST

MAX_LINE_BYTES = 64 << 20
_HIGH_WATER = 4 << 20


class LineClient:
    def __init__(
        self, server: Server, endpoint: Endpoint, write: Callable[[bytes], None], is_congested: Callable[[], bool]
    ) -> None:
        self.session = Session(server, endpoint, self.send)
        self.lines = LineReader(MAX_LINE_BYTES, self._on_line, self._on_oversize)
        self._write = write
        self._is_congested = is_congested

    def send(self, message: JSON) -> bool:
        if self._is_congested() and message["method"] not in protocol.LISTEN_FLAGS:
            return False
        self._write(encode_json(message) + b"\n")
        return True

    def finish(self, response: JSON | None) -> None:
        if response is not None:
            self._write(write_response(response) + b"\n")

    def _on_line(self, line: bytes) -> None:
        try:
            message = read_message(line)
        except BadMessage as bad:
            if line.strip():
                self.finish(bad.response)
            return
        if "id" in message and "method" in message:
            start(self.session, message, OWNER, self)
        else:
            self.session.hear(message)

    def _on_oversize(self, request_id: int | str | None) -> None:
        problem = f"The message is larger than {MAX_LINE_BYTES >> 20} MiB."
        self.finish(BadMessage(request_id, INVALID_REQUEST, problem).response)


async def serve_stream(
    server: Server, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, options: Mapping[str, str]
) -> None:
    transport = writer.transport
    transport.set_write_buffer_limits(_HIGH_WATER)

    def write(data: bytes) -> None:
        if not transport.is_closing():
            transport.write(data)

    client = LineClient(server, endpoint_of(options), write, lambda: transport.get_write_buffer_size() > _HIGH_WATER)
    with contextlib.closing(client.session), contextlib.suppress(OSError):
        while data := await reader.read(1 << 18):
            client.lines.feed(data)
            await writer.drain()
