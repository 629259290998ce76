"""The stdio transport: one client, one message a line."""

import asyncio

from kota_core._gateway import Gateway
from kota_core._model.callers import Endpoint
from kota_core._server.line_client import LineClient
from kota_core._server.requests import open_server
from kota_core._server.streams import ClaimedStreams, Pipes

# For `echo … | kota stdio`, which closes stdin before the answer is ready. Cleanup must still fit in five seconds.
_LAST_ANSWERS_SECONDS = 2


class StdioServer:
    def __init__(self, gateway: Gateway, endpoint: Endpoint, stop: asyncio.Event) -> None:
        self._server = open_server(gateway)
        self._pipes = Pipes(self._on_data, self._on_end, self._on_congestion)
        self._lines = LineClient(self._server, endpoint, self._pipes.write, lambda: gateway.congested).lines
        self._stop = stop
        self._input_ended = False

    async def serve(self, streams: ClaimedStreams) -> None:
        await self._pipes.open(streams)
        await self._stop.wait()
        gateway = self._server.gateway
        gateway.draining = True
        await self._server.drain(max(self._server.options.drain_timeout, _LAST_ANSWERS_SECONDS * self._input_ended))
        await self._pipes.flush(0.5)

    def _on_data(self, data: bytes) -> None:
        self._lines.feed(data)

    def _on_congestion(self, congested: bool) -> None:
        self._server.gateway.congested = congested

    def _on_end(self) -> None:
        self._lines.flush()
        self._input_ended = True
        self._stop.set()
