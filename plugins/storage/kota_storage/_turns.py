"""One writer or checkpoint at a time in an SQLite file, across processes.

Before 3.51.3, a checkpoint that begins while another connection commits can lose that commit, or damage the file.
SQLite's own locks allow that, and KOTA checkpoints after every transaction. https://sqlite.org/wal.html#walresetbug
"""

import sqlite3
from pathlib import Path

from filelock import FileLock, Timeout

from ._errors import StorageError

_HAS_THE_RACE = sqlite3.sqlite_version_info < (3, 51, 3)
_POLL_SECONDS = 0.002


def lock_of(database: Path) -> Path:
    return database.with_name(f".{database.name}.lock")


class Turn:
    def __init__(self, database: Path) -> None:
        self._database = database
        self._lock = FileLock(lock_of(database), mode=0o600) if _HAS_THE_RACE else None

    def wait(self, seconds: float) -> None:
        try:
            if self._lock:
                self._lock.acquire(timeout=seconds, poll_interval=_POLL_SECONDS)
        except Timeout:
            raise StorageError(f"Database {self._database}: database is locked") from None
        except OSError as error:
            raise StorageError(f"Database {self._database}: {error.strerror}. Make it writable.") from None

    def take(self) -> bool:
        """Without waiting."""
        try:
            self.wait(0)
        except StorageError:
            return False
        return True

    def close(self) -> None:
        if self._lock:
            self._lock.release()
