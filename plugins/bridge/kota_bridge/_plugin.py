"""`--connect URL` and `--shared`, for `kota stdio` and `kota call`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable
from pathlib import Path
from typing import Annotated

from attrs import frozen

from kota_bridge._shared import STATE_VARIABLE
from kota_core import Bundle, Command, Gateway, hookimpl
from kota_core.transport import endpoint_options


@frozen
class _Settings:
    linger: Annotated[float | None, "Seconds that the shared gateway outlives its last client.", {"minimum": 0}] = None


@hookimpl
def kota_register(bundle: Bundle) -> None:
    if not bundle.gateway.collect("kota_toolboxes"):
        return  # loaded alone, as a relay, which has no use for the settings
    settings = bundle.settings(_Settings)
    if state := bundle.gateway.environ.get(STATE_VARIABLE):
        from kota_bridge._hosting import Host
        from kota_toolbox import Toolboxes

        bundle.gateway.service(Toolboxes).follow_clients()
        host = Host(bundle.gateway, state, settings.linger)
        bundle.add_lifespan(host.running)
        bundle.add_interceptor(host.count, phase="resolve", order=-1000)
        bundle.watch(Path(state), host.retire_if_replaced)


def _add_connect(parser: ArgumentParser) -> None:
    parser.add_argument("--connect", metavar="URL", help="use the gateway at this URL, with MCP_AUTH_TOKEN")


def _add_shared(parser: ArgumentParser) -> None:
    parser.add_argument("--shared", action="store_true", help="use one gateway for all clients, started on demand")


def _run(gateway: Gateway, arguments: Namespace) -> Awaitable[int | None]:
    from kota_bridge import _targets

    query = endpoint_options(arguments, here=True)
    if arguments.command == "call":
        from kota_bridge._shell import call

        return call(gateway, query, arguments)
    if not arguments.connect:
        _targets.become_pump(gateway, query)
    from kota_bridge._bridge import run

    return run(gateway, _targets.given(gateway, arguments.connect), query)


@hookimpl
def kota_commands() -> list[Command]:
    summary, flags = "Use a gateway that serves HTTP.", {"--connect": _add_connect, "--shared": _add_shared}
    return [Command(name, summary, _run, add, when=flag) for name in ("stdio", "call") for flag, add in flags.items()]
