"""Ending a child and all its descendants, on POSIX.

Run as a script, this is the reaper: a process that outlives the gateway just long enough to end the trees that it
left, as after `kill -9`. It imports only the standard library.
"""

import contextlib
import os
import signal
import sys

MARK = "KOTA_PROCESS_TREE"
"""A variable that descendants inherit. On Linux it finds those that have left the child's process group."""


def signal_group(leader: int, number: int) -> bool:
    """False if the group is gone."""
    try:
        os.killpg(leader, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def kill_marked(mark: str) -> None:
    """Kill the processes whose mark begins with this one, and those that they start meanwhile."""
    wanted = f"\0{MARK}={mark}".encode()
    for _ in range(5):
        found = False
        for pid in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
            with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb") as environment:
                if wanted in b"\0" + environment.read():
                    os.kill(int(pid), signal.SIGKILL)
                    found = True
        if not found:
            return


def _reap(mark: str) -> None:
    """Follow lines of `+PID` and `-PID` until the gateway's end of the pipe closes."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    leaders: set[int] = set()
    for line in sys.stdin:
        (leaders.add if line[0] == "+" else leaders.discard)(int(line[1:]))
    for leader in leaders:
        signal_group(leader, signal.SIGKILL)
    kill_marked(mark)


if __name__ == "__main__":
    _reap(sys.argv[1])
