"""`kota stdio --connect URL` and `kota stdio --shared`."""

import contextlib
import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Annotated

from attrs import frozen

from kota_core import Bundle, Command, Gateway, hookimpl
from kota_toolbox import Toolboxes

__all__: list[str] = []

# Tells a gateway that a bridge has started it, and where to announce itself.
_STATE_VARIABLE = "KOTA_SHARED_STATE"
_ENDPOINT_FLAGS = ("view", "task_type", "server", "bundles", "without")


@frozen
class _Settings:
    linger: Annotated[float, "Seconds that the shared gateway outlives its last client.", {"minimum": 0}] = 60


@hookimpl
def kota_register(bundle: Bundle) -> None:
    settings = bundle.settings(_Settings)
    if state := bundle.gateway.environ.get(_STATE_VARIABLE):
        from kota_bridge._hosting import Host

        bundle.gateway.service(Toolboxes).follow_clients()
        host = Host(bundle.gateway, state, settings.linger)
        bundle.add_lifespan(host.running)
        bundle.add_interceptor(host.count, order=-1000)
        bundle.watch(Path(state), host.retire_if_replaced)


def _add_connect(parser: ArgumentParser) -> None:
    parser.add_argument("--connect", metavar="URL", help="relay to the gateway at this URL, with MCP_AUTH_TOKEN")


def _add_shared(parser: ArgumentParser) -> None:
    parser.add_argument("--shared", action="store_true", help="relay to one gateway for all clients, started on demand")


async def _run(gateway: Gateway, arguments: Namespace) -> None:
    from kota_bridge._bridge import run
    from kota_bridge._targets import Given, Shared

    target = Given(gateway, arguments.connect) if arguments.connect else Shared(gateway, _STATE_VARIABLE)
    query = {key: value for key in _ENDPOINT_FLAGS if (value := getattr(arguments, key, None))}
    with contextlib.suppress(OSError):  # the folder has been deleted
        query["folder"] = os.getcwd()
    await run(gateway, target, query)


@hookimpl
def kota_commands() -> list[Command]:
    summary = "Relay stdio to a gateway that serves HTTP."
    return [
        Command("stdio", summary, _run, _add_connect, when="--connect"),
        Command("stdio", summary, _run, _add_shared, when="--shared"),
    ]
