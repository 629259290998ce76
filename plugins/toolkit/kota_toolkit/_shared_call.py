"""`kota call --shared`. The resident has the plugins, so this process loads none."""

from argparse import ArgumentParser, Namespace

from kota_core import JSON, Command, Gateway, Session
from kota_toolkit._call import call_from_shell

_CLIENT = "kota call"
# A person takes minutes between two commands, and expects a server to remember the first.
_LINGER_SECONDS = 900


def let_servers_linger(session: Session) -> None:
    for connection in session.connections if session.client_info.get("name") == _CLIENT else ():
        if connection.endpoint and connection.endpoint.shared:
            connection.linger = _LINGER_SECONDS


def _configure(parser: ArgumentParser) -> None:
    about = "use the resident gateway, which keeps the server running"
    parser.add_argument("--shared", action="store_true", help=about)


async def _call(gateway: Gateway, arguments: Namespace) -> int:
    from kota_resident.lineage import has_a_person
    from kota_resident.shell import connected

    async def request(method: str, params: JSON) -> JSON:
        return client.request(method, params)

    preset = [f"--context={arguments.context}"] if arguments.context else []
    with connected(gateway, _CLIENT, ["--shared", *preset], asks=has_a_person()) as client:
        return await call_from_shell(arguments, request)


SHARED_CALL = Command("call", "Call through the resident.", _call, _configure, when="--shared", loads_plugins=False)
