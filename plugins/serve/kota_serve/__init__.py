"""Serve MCP over Streamable HTTP, with the routes of bundles."""

import asyncio
import contextlib
import gc
import logging
import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from kota_core import Bundle, Command, ConfigError, Connection, Endpoint, Gateway, Hook, hookimpl
from kota_core.transport import add_endpoint_flags, check_endpoint, endpoint_options, stop_on_signals

if TYPE_CHECKING:
    from kota_serve._server import HttpServer

__all__ = ["serve_pages", "serving_privately"]

_DEFAULT_PORT = "8084"


class _Servers:
    """Makes servers. They are slow to import, and most commands need none."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle

    def new(self, host: str, port: int, options: dict[str, str]) -> "HttpServer":
        from kota_serve._server import HttpServer

        return HttpServer(self._bundle, host, port, options)


@hookimpl
def kota_register(bundle: Bundle) -> None:
    bundle.provide(_Servers, _Servers(bundle))


@hookimpl
def kota_commands() -> list[Command]:
    about = "Serve MCP over Streamable HTTP, at /mcp."
    return [Command("serve", about, _serve, _configure, group="Run", log_level="info")]


@hookimpl
def kota_hookspecs() -> list[Hook[Any]]:
    about = "Return what opens HTTP for the `kota` fixture, and gives its URL and what closes it."
    return [Hook("kota_test_servers", Callable[[], Awaitable[object]], about)]


@hookimpl
def kota_test_servers(bundle: Bundle) -> list[Callable[[], Awaitable[object]]]:
    return [partial(_serve_for_test, bundle.gateway)]


def _configure(parser: ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="default 127.0.0.1; any other machine needs a token")
    parser.add_argument("--port", type=_port, help=f"default PORT, or {_DEFAULT_PORT}; 0 picks a free one")
    add_endpoint_flags(parser)


def _port(text: str) -> int:
    if not (text.strip().isdecimal() and int(text) < 65536):
        raise ArgumentTypeError("expected a number from 0 to 65535")
    return int(text)


async def _serve(gateway: Gateway, arguments: Namespace) -> None:
    try:
        port = _port(gateway.environ.get("PORT") or _DEFAULT_PORT) if arguments.port is None else arguments.port
    except ArgumentTypeError as error:
        raise ConfigError(f"PORT: {error}.") from None
    stop, options = stop_on_signals(), endpoint_options(arguments, here=False)
    server = gateway.service(_Servers).new(arguments.host.strip("[]") or "0.0.0.0", port, options)
    async with gateway:
        await check_endpoint(gateway, Endpoint.of(options))
        gc.freeze()  # what exists by now lives as long as the process, so the collector need not walk it again
        await server.start()
        logging.getLogger("kota").info("KOTA is serving MCP at %s", gateway.process.address)
        await stop.wait()
        await server.stop()


@contextlib.asynccontextmanager
async def serving_privately(gateway: Gateway, port: int = 0) -> AsyncIterator[asyncio.Event]:
    """Start the gateway, and serve HTTP on loopback. `/mcp` takes a token that nobody is told.

    For a command that serves its own routes. It gives an event that SIGINT and SIGTERM set.
    """
    stop, server = stop_on_signals(), gateway.service(_Servers).new("127.0.0.1", port, {})
    async with gateway:
        await server.start(token=os.urandom(32).hex())
        try:
            yield stop
        finally:
            await server.stop()


async def serve_pages(gateway: Gateway, connection: Connection, port: int, has_path: Callable[[str], bool]) -> str:
    """Serve the public routes at these paths on loopback, working for a connection, until it closes. Gives the URL.

    For an errand of the resident. No token opens anything there. The port is kept as `http_port`, and taken again.
    """
    from kota_serve import _pages

    return await _pages.serve_pages(gateway, connection, port, has_path)


async def _serve_for_test(gateway: Gateway) -> tuple[str, Callable[[], Awaitable[None]]]:
    server = gateway.service(_Servers).new("127.0.0.1", 0, {})
    await server.start(is_owner=lambda *_: True)  # on any system, since a test's home holds nothing of value
    return server.url, server.stop
