"""`kota stdio` in a process of its own: one connection, on the standard streams."""

import asyncio
import gc
import os
from argparse import ArgumentParser, Namespace

from kota_core._api.callers import Endpoint
from kota_core._api.commands import Command
from kota_core._api.gateway import Gateway
from kota_core._api.sessions import Origin, serve_only
from kota_core._cli.serving import add_endpoint_flags, endpoint_options, stop_on_signals
from kota_core._mcp.line_client import LineClient
from kota_core._mcp.streams import Pipes

# For `echo … | kota stdio`, which closes stdin before the answer is ready.
_LAST_ANSWERS_SECONDS = 2


def _configure(parser: ArgumentParser) -> None:
    add_endpoint_flags(parser)
    scope = parser.add_mutually_exclusive_group()
    scope.add_argument("--server", metavar="NAME", help="serve only this server, as if it were connected directly")
    scope.add_argument("--bundles", metavar="KEY,…", help="serve only these bundles, and no server")
    scope.add_argument("--without", metavar="NAME,…", help="leave these servers out")
    parser.add_argument("--shared", action="store_true", help="share servers with the other clients in this folder")


async def _stdio(gateway: Gateway, arguments: Namespace) -> None:
    signalled, endpoint = stop_on_signals(), Endpoint.of(endpoint_options(arguments, here=True))
    patience, stop = gateway.process.settings.drain_timeout, asyncio.Event()

    def on_signal(_: object) -> None:
        client.connection.is_hurried = True
        stop.set()

    def on_end() -> None:
        nonlocal patience
        client.lines.flush()
        patience = max(patience, _LAST_ANSWERS_SECONDS)
        stop.set()

    def on_congestion(is_congested: bool) -> None:
        client.connection.is_congested = is_congested

    gateway.process.address = "stdio"
    pipes = Pipes(lambda data: client.lines.feed(data), on_end, on_congestion)
    client: LineClient = LineClient(
        gateway, Origin(folder=endpoint.folder, environ=dict(os.environ), pid=os.getpid()), endpoint, pipes.write
    )
    serve_only(client.connection)
    asyncio.ensure_future(signalled.wait()).add_done_callback(on_signal)
    async with gateway:
        await client.connection.admit()
        gc.freeze()  # what exists by now lives as long as the process, so the collector need not walk it again
        await pipes.open(arguments.streams)
        await stop.wait()
        gateway.process.is_stopping = True
        await gateway.drain(patience)
        await pipes.flush(0.5)


STDIO = Command(
    "stdio", "Serve MCP on stdin and stdout, until stdin closes.", _stdio, _configure, group="Run", log_level="info"
)
