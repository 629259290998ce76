"""Finding a thread in /proc, which the engine may have mounted for an outer namespace, where it has another number."""

import contextlib
import errno
import os
from collections.abc import Iterator

_MOST_REMEMBERED = 1000


class Threads:
    def __init__(self) -> None:
        self._depth = len(_field(_status_of("/proc/self"), b"NSpid")) - 1
        self._folders: dict[int, str] = {}

    def find(self, number: int) -> tuple[str, int]:
        """Its folder in /proc, and its umask."""
        if len(self._folders) > _MOST_REMEMBERED:
            self._folders.clear()
        for folder in self._candidates(number):
            status = _status_of(folder)
            if _field(status, b"NSpid")[self._depth :][:1] == [b"%d" % number]:
                self._folders[number] = folder
                return folder, int(_field(status, b"Umask")[0], 8)
        raise ProcessLookupError(errno.ESRCH, "it has ended")

    def _candidates(self, number: int) -> Iterator[str]:
        yield self._folders.get(number, f"/proc/{number}")
        for process in sorted(filter(str.isdecimal, os.listdir("/proc")), key=int, reverse=True):
            with contextlib.suppress(OSError):
                yield from (f"/proc/{thread}" for thread in reversed(os.listdir(f"/proc/{process}/task")))


def _status_of(folder: str) -> bytes:
    try:
        with open(f"{folder}/status", "rb", 0) as file:
            return file.read()
    except OSError:
        return b""


def _field(status: bytes, name: bytes) -> list[bytes]:
    return status.partition(b"\n%s:" % name)[2].partition(b"\n")[0].split()
