"""Starting a resident. Of the stubs that find none, one starts it, and the others wait."""

import marshal
import os
import sys
import time

from kota_resident._stub.address import Address, Unreachable
from kota_resident._stub.link import Link

READY, LOADING, FAILED = "ready", "plugin ", "failed "
"""What a resident reports as it starts, a line each."""

_WAIT_SECONDS = 120
_POLL_SECONDS = 0.01
_MOST_STARTS = 7
# By default glibc hands a large result's memory back to the system, and has it faulted in anew for the next one.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(4 << 20), "MALLOC_TRIM_THRESHOLD_": str(12 << 20)}


def start(address: Address) -> Link | None:
    """None if the new one has ended again already."""
    began = time.time()
    lock = os.open(os.path.join(address.folder, f"{address.key}.lock"), os.O_RDWR | os.O_CREAT, 0o600)
    try:
        while not _try_lock(lock):
            if link := address.connect():
                return link
            if time.time() > began + _WAIT_SECONDS:
                raise Unreachable(f"another client has been starting it for {_WAIT_SECONDS} s")
            time.sleep(_POLL_SECONDS)
        if link := address.connect():
            return link
        # The lock's file has the last failure. Each of those who waited would only repeat it.
        if os.fstat(lock).st_mtime >= began and (problem := os.read(lock, 1 << 12)):
            raise Unreachable(problem.decode(errors="replace"))
        os.ftruncate(lock, 0)
        try:
            _start_until_ready(address)
        except Unreachable as error:
            os.write(lock, str(error).encode(errors="replace"))
            raise
        return address.connect()
    finally:
        os.close(lock)


def _try_lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if sys.platform == "win32" or isinstance(error, BlockingIOError | PermissionError):  # Wine sets no errno
            return False
        raise
    return True


def _start_until_ready(address: Address) -> None:
    """A plugin at which it has died twice counts as one that fails to load. Once may have been a kill."""
    deaths: list[str] = []
    for _ in range(_MOST_STARTS):
        crashing = sorted({key for key in deaths if deaths.count(key) > 1})
        order = address.key, address.config, dict(os.environ), crashing
        last = _run(_ALLOCATOR | address.environ, marshal.dumps(order))
        if last == READY:
            return
        if last.startswith(FAILED):
            raise Unreachable(last.removeprefix(FAILED))
        deaths.append(last.removeprefix(LOADING) if last.startswith(LOADING) else "")
        if deaths.count("") > 1:
            break
    raise Unreachable("it dies as it starts. See resident.log beside the servers' logs")


def _run(environ: dict[str, str], order: bytes) -> str:
    """Gives the last line that the resident has reported, once it is ready or has ended."""
    (its_input, to_it), (from_it, its_output) = os.pipe(), os.pipe()
    with open(to_it, "wb") as orders, open(from_it, "rb") as reports:
        try:
            spawn([sys.executable, "-P", "-m", "kota_resident"], environ, its_input, its_output)
        finally:
            os.close(its_input)
            os.close(its_output)
        orders.write(order)
        orders.close()
        last = ""
        for line in reports:  # on Windows, a venv's launcher or a console's host keeps the pipe open too
            if (last := line.decode(errors="replace").strip() or last) == READY or last.startswith(FAILED):
                break
        return last


def spawn(command: list[str], environ: dict[str, str], stdin: int, stdout: int) -> None:
    """Out of reach of the signals that a client sends to this stub's group."""
    if sys.platform == "win32":
        import subprocess

        def popen(more: int) -> None:
            flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP | more
            subprocess.Popen(
                command, env=environ, stdin=stdin, stdout=stdout, stderr=subprocess.DEVNULL, creationflags=flags
            )

        try:
            popen(subprocess.CREATE_BREAKAWAY_FROM_JOB)
        except PermissionError:  # then it ends with this client's job, and the other stubs start the next
            popen(0)
    else:
        streams = [(os.POSIX_SPAWN_DUP2, stdin, 0), (os.POSIX_SPAWN_DUP2, stdout, 1)]
        actions = [*streams, (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
        pid = os.posix_spawn(command[0], command, environ, file_actions=actions, setpgroup=0, setsigmask=())
        os.waitpid(pid, 0)  # it forks at once, and its parent exits
