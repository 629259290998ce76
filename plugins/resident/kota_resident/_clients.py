"""Which stubs are one session: those that one client process has started."""

import os
from collections.abc import Hashable

from kota_core import Endpoint, Gateway
from kota_resident.lineage import client_above


class Clients:
    def __init__(self, gateway: Gateway) -> None:
        self._sessions = gateway.process.sessions
        self._process_of: dict[Hashable, Hashable] = {}

    def session_for(self, parent: int, endpoint: Endpoint, known: str | None) -> str:
        """Its id. `known` is the one that it had with the last resident."""
        client = client_above(parent) or parent
        self._process_of = {key: each for key, each in self._process_of.items() if key in self._sessions}
        own = [self._sessions[key] for key, each in reversed(self._process_of.items()) if each == client]
        here = [session for session in own if session.folder == endpoint.folder]
        # An editor starts the same entry again for each project. An entry with a `cwd` of its own is only started once.
        lacking = [
            session
            for session in own[:1]
            if all(_entry(each.endpoint or endpoint) != _entry(endpoint) for each in session.connections)
        ]
        key = known or next((session.id for session in (*here, *lacking)), os.urandom(8).hex())
        self._process_of[key] = client
        return key


def _entry(endpoint: Endpoint) -> object:
    return endpoint.server, endpoint.bundles
