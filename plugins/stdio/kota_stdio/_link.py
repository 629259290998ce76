"""Messages over a child's pipes, a line each. Noise, floods and overlong lines hurt only that child."""

import asyncio
import contextlib
import signal
import time
from collections.abc import Callable, Coroutine
from typing import Any, cast

from kota_core import JSON, LineReader, LinkError, LinkEvents, decode_json, encode_json

_STDIN, _STDOUT, _STDERR = 0, 1, 2
_MOST_QUEUED_BYTES = 64 << 20
_SURELY_WHOLE_BYTES = 16 << 10
_STDERR_TAIL_BYTES = 16 << 10
_STDERR_TAIL_LINES = 12
_LAST_WORDS_SECONDS = 0.25
# Output that nobody asked for is read in slices of this many lines, and may take a tenth of the loop's time.
_SLICE_LINES = 200
_REST_FACTOR = 9
_CONGESTION_SECONDS = 0.005


def _rest_after(began: float) -> float:
    return (time.perf_counter() - began) * _REST_FACTOR


class ChildLink(asyncio.SubprocessProtocol):
    def __init__(
        self,
        is_congested: Callable[[], bool],
        events: LinkEvents,
        limit: int,
        end_tree: Callable[[], Coroutine[Any, Any, None]],
        note_cut: Callable[[int, bool], None] | None = None,
    ) -> None:
        """`note_cut` gets its pid, and whether a message may be only partly sent."""
        self.pid = 0
        self._loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[None] = self._loop.create_future()
        self._is_congested = is_congested
        self._events = events
        self._limit = limit
        self._end_tree = end_tree
        self._note_cut, self._is_cut = note_cut, False
        self._lines = LineReader(limit, self._on_line, self._on_oversize)
        self._noise: list[bytes] = []
        self._unasked = 0
        self._backlog = b""
        self._stderr_tail = self._stderr_rest = b""
        self._open_pipes = {_STDOUT, _STDERR}
        self._reported = False
        self._ending: asyncio.Task[None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(_STDIN))
        self.pid = self._transport.get_pid()

    def send(self, message: JSON) -> None:
        if self._reported:
            raise LinkError("has stopped.", delivered=False, expired=True)
        if self._stdin.is_closing():
            return  # it is going; its exit will fail this request with the cause
        if (queued := self._stdin.get_write_buffer_size()) > _MOST_QUEUED_BYTES:
            raise LinkError("is not reading its input. Try again later.", delivered=False)
        line = encode_json(message) + b"\n"
        if self._note_cut and not self._is_cut and queued + len(line) > _SURELY_WHOLE_BYTES:
            self._is_cut = True
            self._note_cut(self.pid, True)
        self._stdin.write(line)

    async def close(self) -> None:
        if not self.pid:
            return
        self._reported = True
        if self._ending is None:
            self._stdin.close()
            self._ending = asyncio.create_task(self._end_tree())
            self._ending.add_done_callback(lambda _: self._transport.close())
        await asyncio.wait([self._ending])

    async def abort(self, why: str) -> None:
        self._report(why)
        await self.close()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == _STDERR:
            began = time.perf_counter()
            self._on_stderr(data)
            self._rest(_STDERR, _rest_after(began), lambda: self._resume(_STDERR))
        elif self._backlog:
            self._backlog += data
        else:
            self._read(data)

    def _read(self, data: bytes) -> None:
        if self._is_cut and self._note_cut and (self._stdin.is_closing() or not self._stdin.get_write_buffer_size()):
            self._is_cut = False
            self._note_cut(self.pid, False)
        if self._is_congested():
            self._backlog = data
            self._rest(_STDOUT, _CONGESTION_SECONDS, self._read_backlog)
            return
        began, rest = time.perf_counter(), b""
        if len(data) > _SLICE_LINES and data.count(b"\n") > _SLICE_LINES:
            rest = data.split(b"\n", _SLICE_LINES)[-1]
            data = data[: len(data) - len(rest)]
        self._unasked = 0
        self._lines.feed(data)
        if self._noise:
            self._events.log("On stdout, and not JSON-RPC: " + b"\n".join(self._noise).decode("utf-8", "replace"))
            self._noise.clear()
        if rest or self._unasked > 1 or (self._unasked and len(data) > 4096):
            self._backlog = rest
            self._rest(_STDOUT, _rest_after(began) if self._unasked else 0, self._read_backlog)

    def _read_backlog(self) -> None:
        backlog, self._backlog = self._backlog, b""
        self._resume(_STDOUT)
        if backlog:
            self._read(backlog)

    def _rest(self, fd: int, seconds: float, then: Callable[[], None]) -> None:
        if (pipe := self._reading(fd)) is not None:
            pipe.pause_reading()
        self._loop.call_later(seconds, then)

    def _resume(self, fd: int) -> None:
        if (pipe := self._reading(fd)) is not None:
            pipe.resume_reading()

    def _reading(self, fd: int) -> asyncio.ReadTransport | None:
        pipe = cast("asyncio.ReadTransport | None", self._transport.get_pipe_transport(fd))
        return pipe if pipe is not None and not pipe.is_closing() else None

    def _on_line(self, line: bytes) -> None:
        # A print with no newline may stand before the message.
        start = line.find(b"{")
        try:
            message = decode_json(line[start:] if start else line) if start >= 0 else None
        except ValueError:
            message = None
        if message is not None and ("jsonrpc" in message or ("id" in message and "result" in message)):
            self._unasked += "method" in message
            self._events.received(message)
            return
        self._unasked += 1
        if line.strip() and len(self._noise) < 10:
            self._noise.append(line[:2000])

    def _on_oversize(self, request_id: int | str | None) -> None:
        problem = f"sent a message larger than {self._limit:,} bytes. Ask for less, or raise its maxMessageBytes."
        self._events.failed(request_id, LinkError(problem))

    def _on_stderr(self, data: bytes) -> None:
        self._stderr_tail = (self._stderr_tail + data)[-_STDERR_TAIL_BYTES:]
        # Whole lines only, so that a secret is never cut in two and missed.
        lines, _, self._stderr_rest = (self._stderr_rest + data).rpartition(b"\n")
        if len(self._stderr_rest) > _STDERR_TAIL_BYTES:
            lines, self._stderr_rest = lines + b"\n" + self._stderr_rest, b""
        if lines:
            self._events.log(lines.decode("utf-8", "replace"))

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._open_pipes.discard(fd)
        if fd != _STDERR:
            self._loop.call_later(4 * _LAST_WORDS_SECONDS, self._report, "closed its pipes, though it still runs.")
        if self.exited.done() and not self._open_pipes:
            self._report_exit()

    def process_exited(self) -> None:
        self.exited.set_result(None)
        # A grandchild may keep the pipes open.
        self._loop.call_later(_LAST_WORDS_SECONDS if self._open_pipes else 0, self._report_exit)

    def _report_exit(self) -> None:
        backlog, self._backlog = self._backlog, b""
        self._lines.feed(backlog + b"\n")
        code = self._transport.get_returncode() or 0
        how = f"exited with code {code}"
        with contextlib.suppress(ValueError):
            how += f" ({signal.Signals(-code).name})" if code < 0 else ""
        self._report(f"{how}.")

    def _report(self, what: str) -> None:
        if self._reported:
            return
        self._reported = True
        if self._stderr_rest:
            self._events.log(self._stderr_rest.decode("utf-8", "replace"))
        lines = self._stderr_tail.decode("utf-8", "replace").strip().splitlines()
        # The first line may have been cut, and a long one would flood a model's context.
        whole = lines[len(self._stderr_tail) == _STDERR_TAIL_BYTES :][-_STDERR_TAIL_LINES:]
        tail = "\n".join(line if len(line) < 600 else line[:600].rpartition(" ")[0] + " …" for line in whole)
        self._events.closed(LinkError(f"{what}\nIts last lines on stderr:\n{tail}" if tail else what))
