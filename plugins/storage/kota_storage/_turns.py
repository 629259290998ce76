"""One writer or checkpoint at a time in an SQLite file, across processes.

Before 3.51.3, a checkpoint that begins while another connection commits can lose that commit, or damage the file.
SQLite's own locks allow that, and KOTA checkpoints after every transaction. https://sqlite.org/wal.html#walresetbug
"""

import os
import sqlite3
import sys
import time
from pathlib import Path

from ._errors import StorageError

_HAS_THE_RACE = sqlite3.sqlite_version_info < (3, 51, 3)
_POLL_SECONDS = 0.002


def lock_of(database: Path) -> Path:
    return database.with_name(f".{database.name}.lock")


class Turn:
    """Not by `filelock`, whose lock takes several times as long as a whole short read."""

    def __init__(self, database: Path) -> None:
        self._database = database
        self._descriptor: int | None = None

    def wait(self, seconds: float) -> None:
        if not _HAS_THE_RACE:
            return
        deadline = time.monotonic() + seconds
        try:
            self._descriptor = os.open(lock_of(self._database), os.O_RDWR | os.O_CREAT, 0o600)
            while not _try_to_lock(self._descriptor):
                if time.monotonic() >= deadline:
                    raise StorageError(f"Database {self._database}: database is locked")
                time.sleep(_POLL_SECONDS)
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
        if self._descriptor is not None:
            os.close(self._descriptor)


def _try_to_lock(descriptor: int) -> bool:
    """Closing the descriptor unlocks it."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
