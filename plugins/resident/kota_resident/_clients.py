"""Which stubs are one session: those that one client process has started."""

import contextlib
import os
import sys
from collections.abc import Hashable

import psutil

from kota_core import Endpoint, Gateway

# These stay between a client and the `kota` that they start.
_LAUNCHERS = ("kota", "uv", "uvx", "pipx", "cmd")


class Clients:
    def __init__(self, gateway: Gateway) -> None:
        self._sessions = gateway.process.sessions
        self._process_of: dict[Hashable, Hashable] = {}

    def session_for(self, parent: int, endpoint: Endpoint, known: str | None) -> str:
        """Its id. `known` is the one that it had with the last resident."""
        client = _client_process(parent)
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


def _client_process(pid: int) -> Hashable:
    with contextlib.suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        while _is_launcher(process) and (parent := process.parent()):
            process = parent
        return process.pid, process.create_time()
    return pid


def _is_launcher(process: psutil.Process) -> bool:
    if sys.platform == "win32" and sys.prefix != sys.base_prefix and process.exe().lower() == sys.executable.lower():
        return any("kota" in word.lower() for word in process.cmdline()[1:2])  # a venv's python.exe starts the real one
    return process.name().lower().removesuffix(".exe") in _LAUNCHERS
