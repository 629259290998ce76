"""What the commands share that choose an endpoint, or serve until they are told to stop."""

import asyncio
import contextlib
import os
import signal
import sys
from argparse import ArgumentParser, Namespace

from kota_core._api.callers import DEFAULT_VIEW


def add_endpoint_flags(parser: ArgumentParser, *, views: bool = True) -> None:
    """`--context`, and with `views` also `--view` and `--task-type`."""
    if views:
        parser.add_argument("--view", default=DEFAULT_VIEW, help="all (the default), or one that a plugin offers")
        parser.add_argument("--task-type", metavar="TYPE", help="list only the tools of this task type")
    parser.add_argument("--context", metavar="PRESET", help="offer only what this saved preset leaves on")


def endpoint_options(arguments: Namespace, *, here: bool) -> dict[str, str]:
    """What the flags have chosen, for `Endpoint.of`. With `here`, the client works where this process does."""
    keys = ("view", "task_type", "context", "server", "bundles", "without", "shared")
    options = {key: str(value) for key in keys if (value := getattr(arguments, key, None))}
    with contextlib.suppress(OSError):  # the folder has been deleted
        options |= {"folder": os.getcwd()} if here else {}
    return options


def stop_on_signals() -> asyncio.Event:
    """An event that SIGINT, SIGTERM and SIGHUP set."""
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        try:
            loop.add_signal_handler(number, stop.set)
        except NotImplementedError:  # Windows
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup has it ignored
        loop.add_signal_handler(signal.SIGHUP, stop.set)
    return stop
