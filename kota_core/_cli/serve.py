"""`kota serve` and `kota stdio`."""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import AsyncIterator

from kota_core._base.errors import ConfigError, KotaError, did_you_mean
from kota_core._gateway import Gateway
from kota_core._model.callers import DEFAULT_VIEW, Caller, endpoint_of
from kota_core._model.commands import Command
from kota_core._model.filters import FilterContext
from kota_core._runtime.filter_set import FilterSet
from kota_core._runtime.path import CallPath

log = logging.getLogger("kota")

_DEFAULT_PORT = "8084"


def add_view_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--view", default=DEFAULT_VIEW, help="all (the default), or one that a plugin offers")
    parser.add_argument("--task-type", metavar="TYPE", help="list only the tools of this task type")
    add_context_flag(parser)


def add_context_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--context", metavar="PRESET", help="offer only what this saved preset leaves on")


def _configure_stdio(parser: ArgumentParser) -> None:
    add_view_flags(parser)
    scope = parser.add_mutually_exclusive_group()
    scope.add_argument("--server", metavar="NAME", help="serve only this server, as if it were connected directly")
    scope.add_argument("--bundles", metavar="KEY,…", help="serve only these bundles, and no server")
    scope.add_argument("--without", metavar="NAME,…", help="leave these servers out")


def _configure_serve(parser: ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="default 127.0.0.1; any other machine needs a token")
    parser.add_argument("--port", type=_port, help=f"default PORT, or {_DEFAULT_PORT}; 0 picks a free one")
    add_view_flags(parser)


def _port(text: str) -> int:
    if not (text.strip().isdecimal() and int(text) < 65536):
        raise ArgumentTypeError("expected a number from 0 to 65535")
    return int(text)


async def _serve(gateway: Gateway, arguments: Namespace) -> None:
    from kota_core._server.http_server import HttpServer

    try:
        port = _port(gateway.environ.get("PORT") or _DEFAULT_PORT) if arguments.port is None else arguments.port
    except ArgumentTypeError as error:
        raise ConfigError(f"PORT: {error}.") from None
    stop = _stop_on_signals()
    server = HttpServer(gateway, arguments.host.strip("[]") or "0.0.0.0", port, _options(arguments))
    async with gateway:
        await _ready(gateway, arguments)
        await server.start()
        log.info("KOTA is serving MCP at %s", gateway.endpoint)
        await stop.wait()
        await server.stop()


@contextlib.asynccontextmanager
async def serving_privately(gateway: Gateway, port: int = 0) -> AsyncIterator[asyncio.Event]:
    """Start the gateway, and serve HTTP on loopback. `/mcp` takes a token that nobody is told.

    For a command that serves its own routes. It gives an event that SIGINT and SIGTERM set.
    """
    from kota_core._server.http_server import HttpServer

    stop, server = _stop_on_signals(), HttpServer(gateway, "127.0.0.1", port)
    async with gateway:
        await server.start(token=os.urandom(32).hex())
        try:
            yield stop
        finally:
            await server.stop()


async def _stdio(gateway: Gateway, arguments: Namespace) -> None:
    from kota_core._server.stdio import StdioServer

    stop = _stop_on_signals()
    gateway.endpoint = "stdio"
    endpoint = endpoint_of(_options(arguments) | _working_folder())
    if endpoint.server:
        gateway.service(CallPath).single_servers().dedicate(endpoint.server)
    for key in sorted((endpoint.bundles or set()) - gateway.bundles.installed.keys()):
        raise KotaError(f"--bundles: no bundle named {key} is installed.{did_you_mean(key, gateway.bundles.installed)}")
    async with gateway:
        await _ready(gateway, arguments)
        await StdioServer(gateway, endpoint, stop).serve(arguments.streams)


async def _ready(gateway: Gateway, arguments: Namespace) -> None:
    # A wrong view, task type or preset should stop the command, not fail each list.
    shell_caller(gateway, arguments)
    if (arguments.task_type or arguments.view != DEFAULT_VIEW) and not getattr(arguments, "server", None):
        await gateway.gate.get_available_tools(FilterContext(view=arguments.view, task_type=arguments.task_type))
    # What exists by now lives as long as the process, so the collector need not walk it again.
    gc.freeze()


def _options(arguments: Namespace) -> dict[str, str]:
    keys = ("view", "task_type", "context", "server", "bundles", "without")
    return {key: value for key in keys if (value := getattr(arguments, key, None))}


def shell_caller(gateway: Gateway, arguments: Namespace) -> Caller:
    """The owner, in this folder and with the preset that the flags name."""
    endpoint = endpoint_of({"context": getattr(arguments, "context", None) or "", **_working_folder()})
    gateway.service(FilterSet).switches.check(endpoint)
    return Caller(endpoint=endpoint)


def _working_folder() -> dict[str, str]:
    """The option of an endpoint whose client works where this process does."""
    with contextlib.suppress(OSError):  # the folder has been deleted
        return {"folder": os.getcwd()}
    return {}


def _stop_on_signals() -> asyncio.Event:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        try:
            loop.add_signal_handler(number, stop.set)
        except NotImplementedError:  # Windows
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup has it ignored
        loop.add_signal_handler(signal.SIGHUP, stop.set)
    return stop


STDIO = Command("stdio", "Serve MCP on stdin and stdout, until stdin closes.", _stdio, _configure_stdio, group="Run")
COMMANDS = [Command("serve", "Serve MCP over Streamable HTTP, at /mcp.", _serve, _configure_serve, group="Run"), STDIO]
