"""Hearing that a pipe or a socket is ready."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from typing import Protocol


class Poller(Protocol):
    """The part of an event loop that Windows' lacks."""

    def add_reader(self, descriptor: int, callback: Callable[[], None], /) -> None: ...
    def add_writer(self, descriptor: int, callback: Callable[[], None], /) -> None: ...
    def remove_reader(self, descriptor: int, /) -> object: ...
    def remove_writer(self, descriptor: int, /) -> object: ...


def new_poller() -> Poller:
    """For one socket, or one pair of pipes."""
    return _OnWindows() if sys.platform == "win32" else asyncio.get_running_loop()


class _OnWindows:
    """A socket that has joined one process's completion port cannot join the next resident's, so AnyIO selects."""

    def __init__(self) -> None:
        self._tasks: dict[tuple[int, bool], asyncio.Task[None]] = {}
        self._callbacks: dict[tuple[int, bool], Callable[[], None]] = {}

    def add_reader(self, descriptor: int, callback: Callable[[], None], /) -> None:
        self._add((descriptor, True), callback)

    def add_writer(self, descriptor: int, callback: Callable[[], None], /) -> None:
        self._add((descriptor, False), callback)

    def remove_reader(self, descriptor: int, /) -> None:
        self._remove((descriptor, True))

    def remove_writer(self, descriptor: int, /) -> None:
        self._remove((descriptor, False))

    def _add(self, key: tuple[int, bool], callback: Callable[[], None]) -> None:
        import anyio

        self._callbacks[key] = callback
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(
                self._watch(key, anyio.wait_readable if key[1] else anyio.wait_writable)
            )

    def _remove(self, key: tuple[int, bool]) -> None:
        import anyio

        self._callbacks.pop(key, None)
        anyio.notify_closing(key[0])  # it may be closed next. The other direction's task just waits again

    async def _watch(self, key: tuple[int, bool], wait: Callable[[int], Awaitable[None]]) -> None:
        import anyio

        try:
            while key in self._callbacks:
                try:
                    await wait(key[0])
                except anyio.ClosedResourceError:
                    continue
                if callback := self._callbacks.get(key):
                    callback()
        finally:
            del self._tasks[key]
