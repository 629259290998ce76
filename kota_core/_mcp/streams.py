"""The process's standard streams, taken away from `print` and from child processes, and put on the event loop."""

import asyncio
import contextlib
import os
import queue
import stat
import sys
import threading
from collections.abc import Callable, Iterator

from kota_core._mcp.line_client import HIGH_WATER


class ClaimedStreams:
    """While claimed, descriptor 1 is stderr and 0 is empty; the real ones are `input` and `output`."""

    def __init__(self) -> None:
        sys.stdout.flush()
        self.input, self.output = os.dup(0), os.dup(1)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        self._stdout, sys.stdout = sys.stdout, sys.stderr

    @contextlib.contextmanager
    def original_stdout(self) -> Iterator[None]:
        """Let `print` reach the real stdout for a while."""
        with open(self.output, "w", closefd=False) as file, contextlib.redirect_stdout(file):
            yield

    def release(self) -> None:
        self._stdout.flush()
        sys.stdout = self._stdout
        for own, standard in ((self.input, 0), (self.output, 1)):
            os.dup2(own, standard)
            os.close(own)


def _is_pollable(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))


class _Reading(asyncio.Protocol):
    def __init__(self, on_data: Callable[[bytes], None], on_end: Callable[[], None]) -> None:
        self.data_received = on_data  # type: ignore[method-assign, assignment]
        self._on_end = on_end

    def connection_lost(self, exc: Exception | None) -> None:
        self._on_end()


class Pipes(asyncio.BaseProtocol):
    """Reads and writes two descriptors. While the peer does not read, nothing more is read from it."""

    def __init__(
        self, on_data: Callable[[bytes], None], on_end: Callable[[], None], on_congestion: Callable[[bool], None]
    ) -> None:
        self._on_data = on_data
        self._on_congestion = on_congestion
        self._on_end = on_end
        self._loop = asyncio.get_running_loop()
        self._reader: asyncio.ReadTransport | None = None
        self._writer: asyncio.WriteTransport | _ThreadWriter
        self._may_read = threading.Event()
        self._may_read.set()
        self.congested = False

    async def open(self, streams: ClaimedStreams) -> None:
        # uvloop's writing end would read from a socket that is both, as under inetd and socat.
        are_two = not os.path.sameopenfile(streams.input, streams.output)
        if are_two and _is_pollable(streams.output):
            self._writer, _ = await self._loop.connect_write_pipe(lambda: self, os.fdopen(streams.output, "wb", 0))
            self._writer.set_write_buffer_limits(HIGH_WATER)
        else:
            self._writer = _ThreadWriter(streams.output, self, HIGH_WATER)
        if are_two and _is_pollable(streams.input):
            reading = _Reading(self._on_data, self._on_end)
            self._reader, _ = await self._loop.connect_read_pipe(lambda: reading, os.fdopen(streams.input, "rb", 0))
        else:
            threading.Thread(target=self._read_on_thread, args=(streams.input,), daemon=True).start()

    def write(self, data: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(data)

    async def flush(self, seconds: float) -> None:
        deadline = self._loop.time() + seconds
        while not self._writer.is_closing() and self._writer.get_write_buffer_size() and self._loop.time() < deadline:
            await asyncio.sleep(0.005)

    def pause_writing(self) -> None:
        self.congested = True
        self._on_congestion(True)
        self._may_read.clear()
        if self._reader and not self._reader.is_closing():
            self._reader.pause_reading()

    def resume_writing(self) -> None:
        self.congested = False
        self._on_congestion(False)
        self._may_read.set()
        if self._reader and not self._reader.is_closing():
            self._reader.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self._on_end()

    def _read_on_thread(self, descriptor: int) -> None:
        """For files, terminals and Windows, which the event loop cannot poll."""

        async def deliver(data: bytes) -> None:
            self._on_data(data)

        with contextlib.suppress(RuntimeError):  # the loop has closed
            with contextlib.suppress(OSError):
                while self._may_read.wait() and (data := os.read(descriptor, 1 << 16)):
                    asyncio.run_coroutine_threadsafe(deliver(data), self._loop).result()
            self._loop.call_soon_threadsafe(self._on_end)


class _ThreadWriter:
    """The part of a write transport that `Pipes` uses, for a descriptor that can only block."""

    def __init__(self, descriptor: int, pipes: Pipes, high_water: int) -> None:
        self._pipes = pipes
        self._high_water = high_water
        self._loop = asyncio.get_running_loop()
        self._queue: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._size = 0
        self._thread = threading.Thread(target=self._drain, args=(descriptor,), daemon=True)
        self._thread.start()

    def write(self, data: bytes) -> None:
        self._size += len(data)
        self._queue.put(data)
        if self._size > self._high_water and not self._pipes.congested:
            self._pipes.pause_writing()

    def is_closing(self) -> bool:
        return not self._thread.is_alive()

    def get_write_buffer_size(self) -> int:
        return self._size

    def _written(self, size: int) -> None:
        self._size -= size
        if not self._size and self._pipes.congested:
            self._pipes.resume_writing()

    def _drain(self, descriptor: int) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            with contextlib.suppress(OSError), open(descriptor, "wb") as file:
                while True:
                    file.write(data := self._queue.get())
                    file.flush()
                    self._loop.call_soon_threadsafe(self._written, len(data))
            self._loop.call_soon_threadsafe(self._pipes.connection_lost, None)
