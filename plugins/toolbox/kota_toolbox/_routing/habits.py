"""Which servers a client usually calls in a folder, so that they can start before it does."""

import contextlib
import hashlib
import os
from collections.abc import Collection
from pathlib import Path

from kota_core import Connection, decode_json, encode_json
from kota_toolbox._upstream.cache import write_private

_SESSIONS_KEPT, _SESSIONS_NEEDED = 3, 2
_MOST_FILES = 1000


class Habits:
    """Kept in the cache. Losing it costs a first call its head start."""

    def __init__(self, cache_dir: Path, connection: Connection) -> None:
        place = ascii([connection.client_info.get("name"), str(connection.origin.folder)])
        self._path = cache_dir / "habits" / f"{hashlib.sha256(place.encode()).hexdigest()[:32]}.json"

    def usual(self) -> set[str]:
        return {server for server, calls in self._read().items() if sum(calls) >= _SESSIONS_NEEDED}

    def note(self, offered: Collection[str], called: Collection[str]) -> None:
        """How one connection has gone."""
        before = self._read()
        now = before | {name: [*before.get(name, ()), name in called][-_SESSIONS_KEPT:] for name in offered}
        if (now := {name: calls for name, calls in now.items() if any(calls)}) != before:
            with contextlib.suppress(OSError):
                write_private(self._path, encode_json(now))
                if not before:
                    for old in sorted(self._path.parent.glob("*.json"), key=os.path.getmtime)[:-_MOST_FILES]:
                        old.unlink()

    def _read(self) -> dict[str, list[bool]]:
        try:
            return {name: list(map(bool, calls)) for name, calls in decode_json(self._path.read_bytes()).items()}
        except (OSError, ValueError, TypeError, AttributeError):
            return {}
