"""Starts the server under the filter, and answers for it until it ends. Without this process, it can write nothing."""

import contextlib
import errno
import json
import os
import queue
import signal
import sys
import threading

from .calls import Call, Refused
from .protected import Protected
from .seccomp import Request, install_filter
from .threads import Threads

_MOST_REFUSALS_LOGGED = 100


def main(rules: str, *command: str) -> None:
    listeners: queue.SimpleQueue[int] = queue.SimpleQueue()
    protected = Protected(**json.loads(rules))
    with open("/proc/self/environ", "rb") as file:  # Python adds to its own
        environment = dict(each.split(b"=", 1) for each in file.read().split(b"\0") if b"=" in each)
    threading.Thread(target=lambda: _serve(listeners.get(), protected), daemon=True).start()
    try:
        listener = install_filter()
    except OSError as error:
        sys.exit(f"Sandbox: the server was not started, since its writes cannot be checked: seccomp: {error.strerror}.")
    server = os.posix_spawn(command[0], command, environment, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))
    listeners.put(listener)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, _: os.kill(server, received))
    os.close(0)  # the gateway must notice when the server closes these
    os.close(1)
    code = os.waitstatus_to_exitcode(os.waitpid(server, 0)[1])
    os._exit(code if code >= 0 else 128 - code)


def _serve(listener: int, protected: Protected) -> None:
    """One call at a time, so that none changes what another has checked."""
    logged: set[str] = set()
    threads = Threads()
    while True:
        with contextlib.suppress(OSError):  # the caller has gone
            request = Request(listener)
            try:
                process, umask = threads.find(request.thread)
                os.umask(umask)
                with Call(request, protected, process) as call:
                    call.make()
            except Exception as error:
                request.answer(getattr(error, "errno", None) or errno.EINVAL)
                if isinstance(error, Refused) and error.filename not in logged and len(logged) < _MOST_REFUSALS_LOGGED:
                    logged.add(error.filename)
                    os.write(2, f"Sandbox: refused to change {error.filename!r}, which is protected.\n".encode())
