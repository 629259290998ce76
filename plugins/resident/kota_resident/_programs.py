"""Servers that a stub starts, as if they were the resident's own children. Implements `Programs`."""

import asyncio
import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from kota_resident._line import Line
from kota_resident._waiting import wait_while

# A resumed session's servers are taken up at once. One that is not by now is no longer wanted.
_UNCLAIMED_SECONDS = 15


class _Pipe(asyncio.Protocol):
    def __init__(self, protocol: asyncio.SubprocessProtocol, number: int, on_lost: Callable[[int], None]) -> None:
        self.data_received = partial(protocol.pipe_data_received, number)  # type: ignore[method-assign]
        self._on_lost = partial(on_lost, number)

    def connection_lost(self, exc: Exception | None) -> None:
        self._on_lost()


class _Child(asyncio.SubprocessTransport):
    def __init__(self, pid: int, descriptors: list[int], line: Line, on_close: Callable[[int], object]) -> None:
        super().__init__()
        self.protocol: asyncio.SubprocessProtocol | None = None
        self._pid, self._descriptors, self._line, self._on_close = pid, descriptors, line, on_close
        self._pipes: dict[int, Any] = {}
        self._code: int | None = None
        self._is_connected = False

    async def connect(self, protocol: asyncio.SubprocessProtocol) -> None:
        loop, self.protocol = asyncio.get_running_loop(), protocol
        for number, mode in enumerate(("wb", "rb", "rb")):
            connect = loop.connect_read_pipe if number else loop.connect_write_pipe
            file = open(self._descriptors.pop(0), mode, 0)  # noqa: SIM115
            self._pipes[number], _ = await connect(partial(_Pipe, protocol, number, self._on_lost), file)
            if not number:
                protocol.connection_made(self)
        self._is_connected = True
        if self._code is not None:
            protocol.process_exited()

    def note_exit(self, code: int) -> None:
        self._code = code
        if self.protocol and self._is_connected:
            self.protocol.process_exited()

    def get_pid(self) -> int:
        return self._pid

    def get_returncode(self) -> int | None:
        return self._code

    def get_pipe_transport(self, fd: int) -> asyncio.BaseTransport | None:
        return self._pipes.get(fd)

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())
        for number, pipe in self._pipes.items():
            if not pipe.is_closing():
                pipe.close() if number else pipe.abort()
        self._on_close(self._pid)

    def _on_lost(self, number: int) -> None:
        if not number:
            self._line.send("close", self._pid)  # the server sees the end only when the stub has let go too
        if self.protocol:
            self.protocol.pipe_connection_lost(number, None)


class StubsPrograms:
    def __init__(self, line: Line) -> None:
        self.has_moved = False
        self._line = line
        self._children: dict[int, _Child] = {}
        self._starting: dict[int, asyncio.Future[_Child]] = {}
        self._numbers = itertools.count()

    async def start(
        self, protocol: asyncio.SubprocessProtocol, command: Sequence[str], env: Mapping[str, str], cwd: str | None
    ) -> None:
        self._starting[number := next(self._numbers)] = started = asyncio.get_running_loop().create_future()
        self._line.send("start", number, list(command), dict(env), cwd)
        try:
            await (await started).connect(protocol)
        except BaseException:
            if started.done() and not started.cancelled() and not started.exception():
                self._kill(started.result())
            raise

    async def resume(self, protocol: asyncio.SubprocessProtocol, pid: int) -> bool:
        if (child := self._children.get(pid)) is None or child.protocol or child.get_returncode() is not None:
            return False
        try:
            await child.connect(protocol)
        except BaseException:
            self._kill(child)
            raise
        return True

    def hear(self, news: str, number: int, detail: Any = None) -> None:
        """Take one of the stub's messages about a child."""
        if news == "child":
            asyncio.get_running_loop().call_later(_UNCLAIMED_SECONDS, self._kill_if_unclaimed, self._add(number))
        elif news == "exited" and number in self._children:
            self._children[number].note_exit(detail)
        elif news == "started":
            child, waiting = self._add(detail), self._starting.pop(number)
            self._kill(child) if waiting.done() else waiting.set_result(child)
        elif news == "failed" and not (waiting := self._starting.pop(number)).done():
            waiting.set_exception(OSError(detail))

    async def ended(self, seconds: float) -> None:
        """Wait for those that their links are ending. The stub ends the rest as it exits."""
        await wait_while(lambda: any(child.protocol for child in self._children.values()), seconds)

    def let_go(self) -> None:
        for child in list(self._children.values()):
            if self.has_moved:
                child.protocol = None
            child.close()

    def _add(self, pid: int) -> _Child:
        self._children[pid] = child = _Child(pid, self._line.link.take(3), self._line, self._forget)
        return child

    def _forget(self, pid: int) -> None:
        self._children.pop(pid, None)

    def _kill_if_unclaimed(self, child: _Child) -> None:
        if child.protocol is None and self._children.get(child.get_pid()) is child:
            self._kill(child)

    def _kill(self, child: _Child) -> None:
        self._line.send("kill", child.get_pid())
        child.close()
