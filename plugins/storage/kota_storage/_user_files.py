"""On SQLite each user has a file. Only the connections that were used last stay open."""

import contextlib
import os
import sqlite3
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ._errors import StorageError
from ._turns import lock_of

MOST_CLOSING = 4
_CACHE_KIB = 256
_DESCRIPTORS_EACH = 3
IN_USE = 1
"""The `user_version` of a file, until it is erased."""


class _Lent(sqlite3.Connection):
    space: str
    give_back: "Callable[[_Lent], None] | None" = None

    def close(self) -> None:
        give_back, self.give_back = self.give_back, None
        if give_back:
            give_back(self)
        else:
            super().close()


class UserFiles:
    def __init__(
        self, database: Path, most_idle: int, lock_wait: float, configure: Callable[[sqlite3.Connection], None]
    ) -> None:
        self.folder = database.with_name(f"{database.name}.users")
        self._most_idle = most_idle
        self._lock_wait = lock_wait
        self._configure = configure
        self._idle: list[_Lent] = []
        """The most recently used is last."""
        self._lock = threading.Lock()
        # Closing a file checkpoints it, which the call that pushed it out need not wait for.
        self._closer = ThreadPoolExecutor(1, "kota-storage")
        self._room_to_close = threading.Semaphore(MOST_CLOSING)

    def path(self, space: str) -> Path:
        return self.folder / f"{space}.db"

    def create(self, space: str) -> None:
        try:
            self.folder.mkdir(mode=0o700, exist_ok=True)
            os.close(os.open(self.path(space), os.O_CREAT | os.O_EXCL, 0o600))
            with contextlib.closing(self._connect(space)) as connection:
                connection.execute(f"PRAGMA user_version = {IN_USE}")
                connection.execute("PRAGMA journal_mode = WAL")
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", error)
            raise StorageError(f"Database {self.folder}: {cause}. Make it writable, or set KOTA_HOME.") from None

    def erase(self, space: str) -> None:
        """Emptied first, since another process may have the file open, and would go on reading it."""
        path = self.path(space)
        self.close()
        with (
            contextlib.suppress(sqlite3.Error),  # one that is missing or damaged
            contextlib.closing(self._connect(space)) as connection,
            contextlib.closing(sqlite3.connect(":memory:")) as empty,
        ):
            empty.execute("PRAGMA user_version = 0")
            empty.backup(connection)
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        try:
            for ending in ("", "-wal", "-shm"):
                path.with_name(path.name + ending).unlink(missing_ok=True)
            lock_of(path).unlink(missing_ok=True)
        except OSError as error:
            raise StorageError(f"{path}: {error.strerror}. Stop the gateway, and erase the user again.") from None

    def lend(self, space: str) -> sqlite3.Connection:
        """A connection whose `close` gives it back."""
        with self._lock:
            if connection := next((each for each in reversed(self._idle) if each.space == space), None):
                self._idle.remove(connection)
        connection = connection or self._connect(space)
        connection.give_back = self._keep
        return connection

    def close(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
            closer, self._closer = self._closer, ThreadPoolExecutor(1, "kota-storage")
        closer.shutdown()
        for connection in idle:
            connection.close()

    def _keep(self, connection: _Lent) -> None:
        if connection.in_transaction:
            connection.close()
            return
        with self._lock:
            self._idle.append(connection)
            oldest = self._idle.pop(0) if len(self._idle) > min(self._most_idle, _room()) else None
            if oldest and self._room_to_close.acquire(blocking=False):
                self._closer.submit(oldest.close).add_done_callback(lambda _: self._room_to_close.release())
                return
        if oldest:
            oldest.close()

    def _connect(self, space: str) -> _Lent:
        address = f"{self.path(space).as_uri()}?mode=rw"
        connection = sqlite3.connect(
            address, timeout=self._lock_wait, isolation_level=None, check_same_thread=False, factory=_Lent, uri=True
        )
        connection.space = space
        try:
            self._configure(connection)
            connection.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
        except BaseException:
            connection.close()
            raise
        return connection


def _room() -> int:
    """Idle files may have an eighth of the descriptors that the process may open. `kota serve` raises that limit."""
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return sys.maxsize if limit < 0 else limit // 8 // _DESCRIPTORS_EACH
