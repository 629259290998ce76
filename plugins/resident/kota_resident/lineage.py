"""Which process is an AI client, and which processes descend from it."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator

import psutil

__all__ = ["client_above", "clients_above", "has_a_person", "own_lineage"]

# These stay between a client and the `kota` that they start.
_LAUNCHERS = ("kota", "uv", "uvx", "pipx", "cmd")
_SHELLS = ("sh", "bash", "dash", "zsh", "fish")
_INITS = ("init", "systemd", "launchd", "tini", "docker-init", "dumb-init")
_STARTS_A_STUB = re.compile(r"""kota["']?\s+stdio\b""")
_RUNS_A_SCRIPT = re.compile(r"(-[elux]+ |--login )*[^-]")


def client_above(parent: int) -> psutil.Process | None:
    """The client that has started a `kota stdio` with this parent. None if that has ended."""
    with contextlib.suppress(psutil.Error, OSError):
        process = psutil.Process(parent)
        while _is_launcher(process) and (above := process.parent()):
            process = above
        return process
    return None


def own_lineage() -> list[int]:
    """This process's ancestors, and the leaders of its group and session, which an orphan still has."""
    return _ancestors(os.getpid()) + ([] if sys.platform == "win32" else [os.getpgid(0), os.getsid(0)])


def _ancestors(pid: int) -> list[int]:
    with contextlib.suppress(psutil.Error, OSError):
        return [each.pid for each in psutil.Process(pid).parents()]
    return []


def clients_above(pid: int) -> list[int]:
    """Those of a process's ancestors that have a `kota stdio` running. So it comes from a model's shell."""
    line = [pid, *_ancestors(pid)]
    others = (each.info for each in psutil.process_iter(["pid", "ppid", "cmdline"]))
    stubs = (each for each in others if each["pid"] not in line and _is_a_stub(each["cmdline"] or []))
    starters = {starter for each in stubs for starter in _starters(each["pid"], each["ppid"])}
    return [each for each in line[1:] if each in starters]


def has_a_person() -> bool:
    """Whether this command runs at a terminal that no model types into."""
    return bool(sys.stdin and sys.stdin.isatty()) and not clients_above(os.getpid())


def _is_a_stub(words: list[str]) -> bool:
    if words and os.path.basename(words[0]) in _SHELLS and any(map(_STARTS_A_STUB.search, words[1:])):
        return True
    return "stdio" in words and any("kota" in os.path.basename(each).lower() for each in words[: words.index("stdio")])


def _starters(pid: int, parent: int) -> Iterator[int]:
    """A stub's parent, and above each wrapper script whoever has started that."""
    with contextlib.suppress(psutil.Error, OSError):
        while not _is_adopted(pid, parent):
            yield parent
            if not _is_a_wrapper(process := psutil.Process(parent)):
                return
            pid, parent = parent, process.ppid()


def _is_a_wrapper(process: psutil.Process) -> bool:
    """A shell that runs a script for a program, and not for a person at a terminal."""
    with contextlib.suppress(psutil.Error, OSError):
        words = process.cmdline()  # its name may be the script's
        if words and os.path.basename(words[0]) in _SHELLS and _RUNS_A_SCRIPT.match(" ".join(words[1:])):
            return sys.platform != "linux" or _input_of(process.pid).startswith(("pipe:", "socket:"))
    return False


def _is_adopted(pid: int, parent: int) -> bool:
    """An orphan's new parent is above every terminal. Its number does not tell, since a container's client is 1 too."""
    if sys.platform != "win32":
        with contextlib.suppress(psutil.Error, OSError):
            is_foreign = psutil.Process(parent).name() in _INITS or os.getsid(pid) not in (pid, os.getsid(parent))
            return is_foreign or (sys.platform == "linux" and not _may_write_to(pid, parent))
    return False


def _may_write_to(pid: int, parent: int) -> bool:
    """False if the process reads a pipe of which its parent holds no end. Of a socket, Linux does not tell."""
    if not (stdin := _input_of(pid)).startswith("pipe:"):
        return True
    if parent != 1 and _is_a_wrapper(psutil.Process(parent)):  # a shell keeps no end of its pipelines
        return True
    for descriptor in os.listdir(f"/proc/{parent}/fd"):
        with contextlib.suppress(FileNotFoundError):  # it has just been closed
            if os.readlink(f"/proc/{parent}/fd/{descriptor}") == stdin:
                return True
    return False


def _is_launcher(process: psutil.Process) -> bool:
    if sys.platform == "win32" and sys.prefix != sys.base_prefix and process.exe().lower() == sys.executable.lower():
        return any("kota" in word.lower() for word in process.cmdline()[1:2])  # a venv's python.exe starts the real one
    name = process.name().lower().removesuffix(".exe")
    if name in _SHELLS and any(map(_STARTS_A_STUB.search, process.cmdline()[1:])):  # as in bash -lc 'kota stdio 2>log'
        return True
    return name in _LAUNCHERS or _is_a_wrapper(process) or _hands_on_its_input(process)


def _hands_on_its_input(process: psutil.Process) -> bool:
    """As `timeout 9 kota stdio` does. A client that is given the same words talks to the stub itself."""
    if sys.platform == "linux":
        with contextlib.suppress(psutil.Error, OSError):
            children = process.children() if _is_a_stub(process.cmdline()) else []
            return any(_input_of(each.pid) == _input_of(process.pid) for each in children)
    return False


def _input_of(pid: int) -> str:
    return os.readlink(f"/proc/{pid}/fd/0")
