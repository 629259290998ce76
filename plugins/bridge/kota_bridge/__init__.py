"""`--connect URL` for `kota stdio` and `kota call`, and `kota call --shared`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable
from typing import Annotated

from attrs import frozen

from kota_core import Bundle, Command, Gateway, Session, hookimpl
from kota_core.transport import endpoint_options

__all__: list[str] = []

# A person takes minutes between two commands, and expects a server to remember the first.
_LINGER_SECONDS, _SHELL_LINGER_SECONDS = 60, 900


@frozen
class _Settings:
    linger: Annotated[float | None, "Seconds that servers outlive a client with --shared.", {"minimum": 0}] = None


@hookimpl
def kota_session_listeners(bundle: Bundle) -> list[Callable[[Session], None]]:
    chosen = bundle.settings(_Settings).linger

    def let_linger(session: Session) -> None:
        usual = _SHELL_LINGER_SECONDS if session.client_info.get("name") == "kota call" else _LINGER_SECONDS
        for connection in session.connections:
            if connection.endpoint and connection.endpoint.shared:
                connection.linger = usual if chosen is None else chosen

    return [let_linger]


def _add_connect(parser: ArgumentParser) -> None:
    parser.add_argument("--connect", metavar="URL", help="use the gateway at this URL, with MCP_AUTH_TOKEN")


def _add_shared(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--shared", action="store_true", help="use the resident gateway, which keeps the server running"
    )


def _run(gateway: Gateway, arguments: Namespace) -> Awaitable[int | None]:
    from kota_bridge._targets import given

    query = endpoint_options(arguments, here=True)
    if arguments.command == "call":
        from kota_bridge._shell import call

        return call(gateway, query, arguments)
    from kota_bridge._bridge import run

    return run(gateway, given(gateway, arguments.connect), query)


@hookimpl
def kota_commands() -> list[Command]:
    ways = ("stdio", "--connect", _add_connect), ("call", "--connect", _add_connect), ("call", "--shared", _add_shared)
    return [Command(name, "Use a gateway that is running.", _run, add, when=flag) for name, flag, add in ways]
