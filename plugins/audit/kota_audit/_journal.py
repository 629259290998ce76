"""Where a record waits for the database: a file, which takes microseconds to append to and outlives `kill -9`.

Any process may move any journal's records into the database, which notes how far each file has been read.
"""

import contextlib
import hashlib
import io
import os
import sys
import time
from datetime import datetime
from pathlib import Path

from kota_audit._store import AuditStore
from kota_core import JSON, Gateway, decode_json, encode_json
from kota_storage import Row


class Journal:
    def __init__(self, gateway: Gateway, store: AuditStore) -> None:
        self._folder = gateway.home / "audit-journal"
        # Processes on one home may use different databases. The password is left out, since it may change.
        place = gateway.environ.get("KOTA_DATABASE_URL", "").strip().rpartition("@")[2]
        self._ending = f".{hashlib.sha256(os.fsencode(place)).hexdigest()[:8]}.jsonl"
        self._store = store
        self._file: io.FileIO | None = None

    def append(self, record: JSON) -> None:
        """Raises `OSError`."""
        line = encode_json(record) + b"\n"
        try:
            self._file = self._file or self._begin()
            if self._file.write(line) != len(line):
                raise OSError("The disk is full.")
        except OSError:
            self.close()  # so that no record follows half a line
            raise

    def close(self) -> None:
        """The next record begins a new file, and `settle` may delete this one."""
        if self._file:
            self._file.close()
            self._file = None

    def has_leftovers(self) -> bool:
        return any(map(_is_closed, self._paths()))

    def settle(self) -> None:
        """Move the records of every process on this home into the database. It blocks."""
        if not (paths := self._paths()):
            return
        closed = [path for path in paths if _is_closed(path)]
        self._store.add_from([path.name for path in paths], self._read)
        for path in closed:
            with contextlib.suppress(OSError):  # another process was quicker, or Windows has it open
                path.unlink()
        self._store.drop_journals([path.name for path in closed if not path.exists()])

    def _paths(self) -> list[Path]:
        return sorted(self._folder.glob(f"*{self._ending}"))

    def _begin(self) -> io.FileIO:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = self._folder / f"{time.time_ns()}-{os.urandom(6).hex()}{self._ending}"
        file = io.FileIO(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600))
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.flock(file, fcntl.LOCK_EX)
            except OSError:
                file.close()
                path.unlink()
                raise
        return file

    def _read(self, name: str, start: int) -> tuple[list[Row], int]:
        """The whole lines from `start` on, and where they end."""
        try:
            with open(self._folder / name, "rb") as file:
                file.seek(start)
                lines = file.read().split(b"\n")[:-1]
        except FileNotFoundError:
            return [], start
        rows = []
        for line in lines:
            with contextlib.suppress(ValueError, TypeError, KeyError):  # what a power cut has left of one
                record = decode_json(line)
                rows.append({**record, "at": datetime.fromisoformat(record["at"])})
        return rows, start + sum(len(line) + 1 for line in lines)


def _is_closed(path: Path) -> bool:
    """Whether nothing more will be appended. Its writer locks it before the first line."""
    try:
        if not path.stat().st_size:
            return False
        if sys.platform == "win32":
            path.rename(path)  # fails while it is open
        else:
            import fcntl

            with open(path, "rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
