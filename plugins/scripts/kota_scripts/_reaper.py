"""Ends the interpreters that are busy when their gateway dies, as by `kill -9`. An idle one ends by itself.

Run as a script, this is the process that does so. It imports only the standard library.
"""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator


class Reaper:
    def __init__(self) -> None:
        import subprocess

        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    @contextlib.contextmanager
    def watching(self, pid: int | None) -> Iterator[None]:
        self._tell("+", pid)
        try:
            yield
        finally:
            self._tell("-", pid)

    def close(self) -> None:
        self._process.communicate()

    def _tell(self, sign: str, pid: int | None) -> None:
        with contextlib.suppress(OSError, ValueError):
            if pid and self._process.stdin:
                self._process.stdin.write(f"{sign}{pid}\n".encode())


def _reap() -> None:
    """Follow lines of `+PID` and `-PID` until the gateway's end of the pipe closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    busy: set[int] = set()
    for line in sys.stdin:
        (busy.add if line[0] == "+" else busy.discard)(int(line[1:]))
    for pid in busy:
        with contextlib.suppress(OSError):
            os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))


if __name__ == "__main__":
    _reap()
