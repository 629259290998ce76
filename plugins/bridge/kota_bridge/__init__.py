"""`--connect URL` for `kota stdio` and `kota call`, and how long the servers of `--shared` stay."""

from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable
from typing import Annotated

from attrs import frozen

from kota_core import Bundle, Command, Gateway, Session, hookimpl
from kota_core.transport import endpoint_options

__all__: list[str] = []

_LINGER_SECONDS = 60


@frozen
class _Settings:
    linger: Annotated[float | None, "Seconds that servers outlive a client with --shared.", {"minimum": 0}] = None


@hookimpl
def kota_session_listeners(bundle: Bundle) -> list[Callable[[Session], None]]:
    chosen = bundle.settings(_Settings).linger

    def let_linger(session: Session) -> None:
        """Runs after the toolkit's, which gives a shell longer."""
        for connection in session.connections:
            if connection.endpoint and connection.endpoint.shared:
                connection.linger = max(connection.linger, _LINGER_SECONDS) if chosen is None else chosen

    return [let_linger]


def _add_connect(parser: ArgumentParser) -> None:
    parser.add_argument("--connect", metavar="URL", help="use the gateway at this URL, with MCP_AUTH_TOKEN")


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
    about = "Use a gateway that is running."
    return [Command(name, about, _run, _add_connect, when="--connect") for name in ("stdio", "call")]
