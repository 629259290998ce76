"""The marks of a client on this machine, in a file. So they hold in each gateway that serves one of its entries."""

import contextlib
import hashlib
import os
from pathlib import Path

import psutil

from kota_core import Session
from kota_resident.lineage import client_above

# The system's idea of when a process began moves with its clock.
_CLOCK_SECONDS = 5


class MarkFile:
    def __init__(self, folder: Path, client: int, session: Session) -> None:
        self._folder = folder
        place = hashlib.sha256(os.fsencode(session.folder or "")).hexdigest()[:16]
        self._path = str(folder / f"{client}-{place}")
        self._size = 0
        _remove_those_of_the_dead(folder)

    @classmethod
    def of(cls, home: Path, stub: int, session: Session) -> "MarkFile | None":
        with contextlib.suppress(psutil.Error):
            if client := client_above(psutil.Process(stub).ppid()):
                return cls(home / "marks", client.pid, session)
        return None

    def news(self) -> list[str]:
        """All of them, if there are any that this process has not seen."""
        if not os.access(self._path, os.F_OK) or os.stat(self._path).st_size == self._size:
            return []
        self._size = len(data := Path(self._path).read_bytes())
        return data.decode(errors="replace").split("\n")[:-1]

    def add(self, marks: set[str]) -> None:
        """Raises `OSError`."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(self._path, "ab") as file:
            file.write("".join(f"{mark}\n" for mark in marks).encode())


def _remove_those_of_the_dead(folder: Path) -> None:
    for path in folder.glob("[0-9]*-*"):
        with contextlib.suppress(OSError, ValueError, psutil.AccessDenied):
            try:
                began = psutil.Process(int(path.name.partition("-")[0])).create_time()
            except psutil.NoSuchProcess:
                began = None
            if began is None or path.stat().st_mtime < began - _CLOCK_SECONDS:
                path.unlink()
