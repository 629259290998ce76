"""Imports KOTA once, and forks a process for each script that it is asked to run. forks.py is its client."""

import atexit
import contextlib
import gc
import hashlib
import importlib
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import sys
import threading
import time
from importlib import metadata
from pathlib import Path

# What KOTA, or a library of its, imports only inside a function.
LIBRARIES = """
    alembic.operations alembic.runtime.migration anyio._backends._asyncio dotenv filelock httpcore2 httpx2 jsonschema
    mcp.server.mcpserver platformdirs psutil sqlalchemy.dialects.sqlite sqlite3 tomlkit uvicorn.lifespan.on
    uvicorn.protocols.http.httptools_impl uvloop zoneinfo
"""
# Few tests need these, and each fork would pay for their memory. The last would change how packages are found.
LEFT_OUT = ["aiohttp", "icalendar", "keyring", "numpy", "redis", "importlib_metadata"]


def import_everything():
    sys.modules.update(dict.fromkeys(LEFT_OUT))
    names = LIBRARIES.split()
    for package in {"kota_core", *(point.module.partition(".")[0] for point in metadata.entry_points(group="kota"))}:
        with contextlib.suppress(Exception):
            found = pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}.")
            names += [each.name for each in found if not each.name.endswith(("__main__", ".testing"))]
    for name in sorted(names):
        with contextlib.suppress(Exception):  # the process that needs it meets the error itself, and reports it
            importlib.import_module(name)
    for name in LEFT_OUT:
        del sys.modules[name]


def remember_derived_keys(folder):
    """scrypt takes a quarter of a second on purpose. So a test's processes derive each key once between them."""
    from cryptography.hazmat.primitives.kdf import scrypt

    class Remembering:
        def __init__(self, *arguments, **cost):
            self._real, self._inputs = real(*arguments, **cost), (arguments, cost)

        def derive(self, passphrase):
            path = Path(folder, hashlib.sha256(repr((self._inputs, passphrase)).encode()).hexdigest())
            if not path.exists():
                (draft := path.with_suffix(f".{os.getpid()}")).write_bytes(self._real.derive(passphrase))
                draft.replace(path)
            return path.read_bytes()

    real, scrypt.Scrypt = scrypt.Scrypt, Remembering


def serve(control):
    """Returns only in a new process, with its order. The pipe that comes with an order gets the pid, then the code."""
    reports = {}

    def reap():
        while reports and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            with contextlib.suppress(BrokenPipeError), open(reports.pop(ended[0]), "wb", 0) as report:
                report.write(b"%d\n" % os.waitstatus_to_exitcode(ended[1]))

    signal.signal(signal.SIGCHLD, lambda *_: None)
    woken, wake = socket.socketpair()
    wake.setblocking(False)
    signal.set_wakeup_fd(wake.fileno(), warn_on_full_buffer=False)
    while True:
        ready = select.select([control, woken], [], [])[0]
        if woken in ready:
            woken.recv(4096)
            reap()
        if control in ready:
            size, descriptors, *_ = socket.recv_fds(control, 8, 4)
            if not size:
                os._exit(0)
            order, (*streams, report) = json.loads(control.recv(int(size), socket.MSG_WAITALL)), descriptors
            if (pid := os.fork()) == 0:
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                for number, stream in enumerate(streams):
                    os.dup2(stream, number)
                for each in (control, woken, wake):
                    each.close()
                for each in (*descriptors, *reports.values()):
                    os.close(each)
                return order
            reports[pid] = report
            os.write(report, b"%d\n" % pid)
            for stream in streams:
                os.close(stream)


def fork_resident(command, environ, stdin, stdout):
    """In place of the stub's `spawn`, which would import everything anew."""
    if pid := os.fork():
        os.waitpid(pid, 0)
        return
    os.setsid()
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGCHLD, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number, stream in enumerate((stdin, stdout, os.open(os.devnull, os.O_WRONLY))):
        os.dup2(stream, number)
    os.environ.clear()
    os.environ.update(environ)
    finish(lambda: runpy.run_module(command[-1], run_name="__main__"))


def run(argv, env, cwd):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    sys.argv = argv
    sys.path[:0] = [os.path.dirname(argv[0]), *filter(None, env.get("PYTHONPATH", "").split(os.pathsep))]
    importlib.import_module("kota_resident._stub.starting").spawn = fork_resident
    finish(lambda: runpy.run_path(argv[0], run_name="__main__"))


def finish(program):
    try:
        program()
        code = 0
    except SystemExit as stop:
        code = stop.code or 0
    except BaseException:
        sys.excepthook(*sys.exc_info())
        code = 1
    if not isinstance(code, int):
        print(code, file=sys.stderr)
        code = 1
    # As Python ends, less taking every module apart, which would cost more than most commands do.
    threading._shutdown()  # noqa: SLF001
    atexit._run_exitfuncs()  # noqa: SLF001
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    os._exit(code)


if __name__ == "__main__":
    gc.disable()
    import_everything()
    remember_derived_keys(sys.argv[2])
    gc.freeze()  # so that a collection in a new process does not copy these pages
    gc.enable()
    run(**serve(socket.socket(fileno=int(sys.argv[1]))))
