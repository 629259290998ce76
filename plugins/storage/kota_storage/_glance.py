"""Whether an owner has tables in the default SQLite file, found out without the import of SQLAlchemy."""

import contextlib
import time
from pathlib import Path

from ._errors import StorageError

_LOCK_WAIT_SECONDS = 30


class Glance:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._seen: tuple[list[tuple[int, int]], frozenset[str]] = ([], frozenset())

    def owners(self) -> frozenset[str]:
        stamps = []
        for path in (self._path, self._path.with_name(f"{self._path.name}-wal")):
            with contextlib.suppress(FileNotFoundError):
                stamps.append(((status := path.stat()).st_mtime_ns, status.st_size))
        if not stamps:
            return frozenset()
        if stamps == (seen := self._seen)[0]:
            return seen[1]
        owners = self._read()
        # A write in the same tick of the file system's clock would leave the stamps as they are.
        if time.time_ns() - max(stamps)[0] > 2e9:
            self._seen = stamps, owners
        return owners

    def _read(self) -> frozenset[str]:
        import sqlite3

        try:
            address = f"{self._path.as_uri()}?mode=rw"
            with contextlib.closing(sqlite3.connect(address, uri=True, timeout=_LOCK_WAIT_SECONDS)) as connection:
                return frozenset(owner for (owner,) in connection.execute("SELECT owner FROM kota_schema"))
        except sqlite3.Error as error:
            if "no such table" in str(error):
                return frozenset()
            raise StorageError(f"Database {self._path}: {error}") from None
