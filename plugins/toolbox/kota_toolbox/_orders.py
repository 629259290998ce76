"""How a command reaches every gateway on this home: by one small file, which each of them watches."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from kota_core import JSON, Bundle, ConfigError, JsonFile
from kota_toolbox._upstream.frames import Taps
from kota_toolbox._upstream.pool import Pool
from kota_toolbox._upstream.restarting import restart_all


def _file(home: Path) -> JsonFile:
    return JsonFile(home / "run" / "orders")


@contextlib.contextmanager
def ordered(home: Path, kind: str, server: str, user: str | None = None) -> Iterator[str]:
    """Gives the order's id, under which each gateway's status says what came of it."""
    key, file = os.urandom(6).hex(), _file(home)

    def add(orders: JSON) -> None:
        for left in [each for each in orders if not _is_alive(orders[each]["pid"])]:
            del orders[left]
        orders[key] = {"kind": kind, "server": server, "user": user, "pid": os.getpid(), "at": time.time()}

    file.update(add)
    try:
        yield key
    finally:
        file.update(lambda orders: orders.pop(key, None))


def _is_alive(pid: int) -> bool:
    import psutil

    return psutil.pid_exists(pid)


class Orders:
    def __init__(self, bundle: Bundle, pool: Pool, taps: Taps) -> None:
        self.outcomes: dict[str, JSON | None] = {}
        """By order. None while it is being carried out."""
        self._file, self._pool, self._taps = _file(bundle.gateway.home), pool, taps
        self._changed: Callable[[], None] = bundle.gateway.process.changed
        self._began = time.time()
        self._tasks: set[asyncio.Task[None]] = set()
        bundle.watch(self._file.path, self.follow)

    def follow(self) -> None:
        try:
            orders = self._file.read()
        except ConfigError:  # only KOTA writes it
            orders = {}
        self._taps.follow(
            [(each["server"], each["user"], each["pid"]) for each in orders.values() if each["kind"] == "frames"]
        )
        self.outcomes = {key: self.outcomes.get(key) for key in orders if key in self.outcomes}
        for key, order in ((key, each) for key, each in orders.items() if key not in self.outcomes):
            is_due = order["kind"] == "restart" and order["at"] > self._began
            self.outcomes[key] = None if is_due else {"runs": 0, "errors": []}
            if order["kind"] == "forgive":
                for run in (each for each in self._pool.all_runs() if each.config.label == order["server"]):
                    run.forget_failures()
            if is_due:
                self._tasks.add(task := asyncio.create_task(self._restart(key, order["server"])))
                task.add_done_callback(self._tasks.discard)
        if orders:
            self._changed()

    async def _restart(self, key: str, server: str) -> None:
        outcome = await restart_all([run for run in self._pool.all_runs() if run.config.label == server])
        if key in self.outcomes:
            self.outcomes[key] = outcome
        self._changed()
