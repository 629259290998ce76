"""What the commands share that choose an endpoint, or serve until they are told to stop."""

import asyncio
import contextlib
import os
import signal
import sys
from argparse import ArgumentParser, Namespace

from kota_core._api.callers import DEFAULT_VIEW, Endpoint
from kota_core._api.filters import FilterContext
from kota_core._api.gateway import Gateway
from kota_core._base.errors import KotaError, did_you_mean
from kota_core._dispatch.switches import no_such_preset


def add_endpoint_flags(parser: ArgumentParser, *, views: bool = True) -> None:
    """`--context`, and with `views` also `--view` and `--task-type`."""
    if views:
        parser.add_argument("--view", default=DEFAULT_VIEW, help="all (the default), or one that a plugin offers")
        parser.add_argument("--task-type", metavar="TYPE", help="list only the tools of this task type")
    parser.add_argument("--context", metavar="PRESET", help="offer only what this saved preset leaves on")


def endpoint_options(arguments: Namespace, *, here: bool) -> dict[str, str]:
    """What the flags have chosen, for `Endpoint.of`. With `here`, the client works where this process does."""
    keys = ("view", "task_type", "context", "server", "bundles", "without")
    options = {key: value for key in keys if (value := getattr(arguments, key, None))}
    with contextlib.suppress(OSError):  # the folder has been deleted
        options |= {"folder": os.getcwd()} if here else {}
    return options


async def check_endpoint(gateway: Gateway, endpoint: Endpoint) -> None:
    """A wrong view, task type, preset or bundle should stop a command, and not fail each list."""
    presets, installed = (gateway.bundles.context or {}).get("presets") or {}, gateway.bundles.installed
    if endpoint.context is not None and endpoint.context not in presets:
        raise no_such_preset(endpoint.context, presets)
    for key in sorted((endpoint.bundles or set()) - installed.keys()):
        raise KotaError(f"--bundles: no bundle named {key} is installed.{did_you_mean(key, installed)}")
    if (endpoint.task_type or endpoint.view != DEFAULT_VIEW) and not endpoint.server:
        await gateway.gate.get_available_tools(FilterContext(view=endpoint.view, task_type=endpoint.task_type))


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
