"""The stdio transport: one client, one message a line."""

import asyncio

from kota_core._base.json import JSON, encode_json
from kota_core._base.lines import LineReader
from kota_core._gateway import Gateway
from kota_core._model.callers import OWNER, Endpoint
from kota_core._server import protocol
from kota_core._server.messages import BadMessage, read_message, write_response
from kota_core._server.requests import open_server, start
from kota_core._server.session import Session
from kota_core._server.streams import ClaimedStreams, Pipes
from kota_core.wire import INVALID_REQUEST

MAX_LINE_BYTES = 64 << 20
# For `echo … | kota stdio`, which closes stdin before the answer is ready. Cleanup must still fit in five seconds.
_LAST_ANSWERS_SECONDS = 2


class StdioServer:
    def __init__(self, gateway: Gateway, endpoint: Endpoint, stop: asyncio.Event) -> None:
        self._server = open_server(gateway)
        self._session = Session(self._server, endpoint, self.send)
        self._lines = LineReader(MAX_LINE_BYTES, self._on_line, self._on_oversize)
        self._pipes = Pipes(self._lines.feed, self._on_end, self._on_congestion)
        self._stop = stop
        self._input_ended = False

    async def serve(self, streams: ClaimedStreams) -> None:
        await self._pipes.open(streams)
        await self._stop.wait()
        gateway = self._server.gateway
        gateway.draining = True
        await self._server.drain(max(self._server.options.drain_timeout, _LAST_ANSWERS_SECONDS * self._input_ended))
        await self._pipes.flush(0.5)

    def send(self, message: JSON) -> bool:
        if self._pipes.congested and message["method"] not in protocol.LISTEN_FLAGS:
            return False
        self._pipes.write(encode_json(message) + b"\n")
        return True

    def finish(self, response: JSON | None) -> None:
        if response is not None:
            self._pipes.write(write_response(response) + b"\n")

    def _on_line(self, line: bytes) -> None:
        try:
            message = read_message(line)
        except BadMessage as bad:
            if line.strip():
                self.finish(bad.response)
            return
        if "id" in message and "method" in message:
            start(self._session, message, OWNER, self)
        else:
            self._session.hear(message)

    def _on_oversize(self, request_id: int | str | None) -> None:
        problem = f"The message is larger than {MAX_LINE_BYTES >> 20} MiB."
        self.finish(BadMessage(request_id, INVALID_REQUEST, problem).response)

    def _on_congestion(self, congested: bool) -> None:
        self._server.gateway.congested = congested

    def _on_end(self) -> None:
        self._lines.flush()
        self._input_ended = True
        self._stop.set()
