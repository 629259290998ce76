"""Hearing that a pipe or a socket is ready."""

import asyncio
import contextlib
import contextvars
import functools
import queue
import select
import socket
import sys
import threading
from collections.abc import Callable
from typing import Protocol

# Python's `select` takes 512 on Windows.
_SOCKETS_A_THREAD = 500
_READING, _WRITING = 0, 1


class Poller(Protocol):
    """The part of an event loop that Windows' lacks."""

    def add_reader(self, descriptor: int, callback: Callable[[], None], /) -> None: ...
    def add_writer(self, descriptor: int, callback: Callable[[], None], /) -> None: ...
    def remove_reader(self, descriptor: int, /) -> object: ...
    def remove_writer(self, descriptor: int, /) -> object: ...


def new_poller() -> Poller:
    """For one socket, or one pair of pipes."""
    loop = asyncio.get_running_loop()
    return _threads_of(loop) if sys.platform == "win32" else loop


class _Selector:
    """A thread that selects for the loop. It gets a copy of the descriptors for each round, and shares nothing else."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.waiting: list[dict[int, tuple[Callable[[], None], contextvars.Context]]] = [{}, {}]
        self._loop = loop
        self._is_selecting = False
        self._rounds: queue.SimpleQueue[tuple[list[int], list[int]]] = queue.SimpleQueue()
        self._bell, self._ear = socket.socketpair()
        self._ear.setblocking(False)
        if self._bell.family == socket.AF_INET:
            self._bell.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._begin_round()
        threading.Thread(target=self._select, name="kota-select", daemon=True).start()

    def note_change(self) -> None:
        if self._is_selecting:
            self._is_selecting = False
            self._bell.send(b"!")

    def _begin_round(self) -> None:
        self._is_selecting = True
        self._rounds.put(([self._ear.fileno(), *self.waiting[_READING]], [*self.waiting[_WRITING]]))

    def _select(self) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            while True:
                try:
                    ready = select.select(*self._rounds.get(), [])[:2]
                except OSError:  # one has been closed since the round began
                    ready = [], []
                self._loop.call_soon_threadsafe(self._end_round, ready)

    def _end_round(self, ready: tuple[list[int], list[int]]) -> None:
        self._is_selecting = False
        if self._ear.fileno() in ready[_READING]:
            with contextlib.suppress(BlockingIOError):
                self._ear.recv(1 << 10)
        for way, descriptors in enumerate(ready):
            for each in descriptors:
                self._loop.call_soon(self._call, way, each)
        self._loop.call_soon(self._begin_round)

    def _call(self, way: int, descriptor: int) -> None:
        if found := self.waiting[way].get(descriptor):
            found[1].run(found[0])


class _Threads:
    """A socket that has joined one process's completion port cannot join the next resident's, so threads select.

    AnyIO's thread loses events of a socket that is waited for in both directions at once.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._selectors: list[_Selector] = []

    def add_reader(self, descriptor: int, callback: Callable[[], None], /) -> None:
        self._add(_READING, descriptor, callback)

    def add_writer(self, descriptor: int, callback: Callable[[], None], /) -> None:
        self._add(_WRITING, descriptor, callback)

    def remove_reader(self, descriptor: int, /) -> None:
        self._remove(_READING, descriptor)

    def remove_writer(self, descriptor: int, /) -> None:
        self._remove(_WRITING, descriptor)

    def _add(self, way: int, descriptor: int, callback: Callable[[], None]) -> None:
        self._remove(way, descriptor)
        selector = next((each for each in self._selectors if len(each.waiting[way]) < _SOCKETS_A_THREAD), None)
        if selector is None:
            self._selectors.append(selector := _Selector(self._loop))
        selector.waiting[way][descriptor] = callback, contextvars.copy_context()
        selector.note_change()

    def _remove(self, way: int, descriptor: int) -> None:
        for selector in self._selectors:
            if selector.waiting[way].pop(descriptor, None):
                selector.note_change()


_threads_of = functools.cache(_Threads)
