"""Large results, in memory, for a limited time."""

import secrets
import sys
import threading
import time
from typing import NamedTuple

from kota_core import Call, Caller, Entry


class Stored(NamedTuple):
    parts: dict[str, str]
    """The result's `text`, and its `structured` content where that says something else."""
    caller: Caller
    tools: tuple[Entry, ...]
    """Every tool that had a hand in the result."""
    session: str | None = None
    """As `private_session` gives it."""


def private_session(call: Call) -> str | None:
    """The id of a session that gets what a gateway of its own would give it."""
    return call.session.id if call.connection.has_own_servers else None


class ResultStore:
    """The oldest results make room for new ones."""

    def __init__(self, instance: str, max_bytes: int, keep_seconds: float) -> None:
        self._instance = instance
        self._max_bytes = max_bytes
        self._keep_seconds = keep_seconds
        self._results: dict[str, tuple[Stored, int, float]] = {}
        self._bytes = 0
        self._changing = threading.RLock()

    def put(self, stored: Stored) -> str | None:
        """Its id, or None for a result that is larger than the whole store."""
        size = sum(map(sys.getsizeof, stored.parts.values()))
        if size > self._max_bytes:
            return None
        key = f"{self._instance}.{secrets.token_hex(4)}"  # it says which replica to ask
        with self._changing:
            self._results[key] = stored, size, time.monotonic() + self._keep_seconds
            self._bytes += size
            self._prune()
        return key

    def get(self, key: str) -> Stored | None:
        with self._changing:
            self._prune()
            return self._results[key][0] if key in self._results else None

    def forget(self, user: str) -> None:
        with self._changing:
            for key in [key for key, (stored, _, _) in self._results.items() if stored.caller.user == user]:
                self._bytes -= self._results.pop(key)[1]

    def _prune(self) -> None:
        while self._results:
            key, (_, size, expiry) = next(iter(self._results.items()))
            if self._bytes <= self._max_bytes and time.monotonic() < expiry:
                return
            del self._results[key]
            self._bytes -= size
