"""Going on with a program that an earlier gateway has greeted for the same client."""

from kota_core import Connection
from kota_toolbox._upstream.peer import Peer

# Each gateway numbers its requests in a range of its own, so that a late answer to the last one's fits no new call.
_RANGE, _RANGES = 10_000_000, 200


def _key(server: str) -> str:
    return f"greeting of {server}"


def was_running(connection: Connection | None, server: str) -> bool:
    return connection is not None and _key(server) in connection.kept


def keep_greeting(connection: Connection | None, server: str, peer: Peer) -> None:
    if connection and connection.origin.programs and peer.is_local:
        connection.keep(_key(server), [peer.stateless, peer.hello, peer.first_id])


def take_greeting(connection: Connection, server: str, peer: Peer) -> None:
    peer.stateless, peer.hello, last = connection.kept[_key(server)]
    peer.number_from((last + _RANGE) % (_RANGE * _RANGES))


def forget_greeting(connection: Connection | None, server: str, peer: Peer) -> None:
    if connection and peer.hello:
        connection.keep(_key(server), None)
