"""A client's stdin and stdout, read and written so that the record is true at whichever moment the resident dies."""

import asyncio
import contextlib
import io
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from kota_resident._outlet import Outlet
from kota_resident._polling import new_poller
from kota_resident._record import READ_BYTES, REWIND_BYTES, Record
from kota_resident._waiting import wait_while

HIGH_WATER = 4 << 20
_MOST_UNSENT_ANSWERS = 1024
# A client that floods gets this many lines into each turn of the loop, and every other client as many.
_LINES_A_TURN = 32
_EDGE_BYTES = 512
_NO_ANSWER = object()


class Progress(NamedTuple):
    cursor: int = 0
    """Where the part of the inbox begins that nobody has taken."""
    edges: bytes = b""
    """The line that has begun before the cursor, or only its two ends."""
    is_line_whole: bool = True
    is_output_cut: bool = False
    requests: dict[Any, Any] = {}  # noqa: RUF012
    """The client's that are open, by id."""
    questions: list[Any] = []  # noqa: RUF012
    """The ids of the gateway's."""
    is_staged: bool = False
    """Whether what the outlet's stage holds counts as sent."""


class Streams:
    """While the client does not read, nothing more is read from it."""

    def __init__(self, reading: io.RawIOBase, outlet: Outlet, record: Record) -> None:
        self.on_data: Callable[[bytes], None]
        self.on_end: Callable[[], None]
        self.on_congestion: Callable[[bool], None]
        saved = record.progress.read()
        self.before = Progress(*(saved or ()))
        """As the last resident has left it."""
        self.requests, self.questions = dict(self.before.requests), list(self.before.questions)
        self._cursor, self._edges, self._is_line_whole, self._is_output_cut = self.before[:4]
        self._filled = self._cursor + len(bytes(record.inbox[self._cursor :]).rstrip(b"\0")) if saved else 0
        self._reading, self._outlet, self._record, self._inbox = reading, outlet, record, record.inbox
        self._input, self._output = reading.fileno(), outlet.descriptor
        self._loop, self._poller = asyncio.get_running_loop(), new_poller()
        self._unsent: deque[tuple[memoryview, object]] = deque()
        self._unsent_bytes = self._unsent_answers = 0
        self._wants_input = self._is_polled = self._is_taking = self._is_due = self._is_congested = False
        self._can_write = True
        self._is_closed = False
        left_over = outlet.left_over()
        if self.before.is_staged and left_over:  # with what went before it, it ends where the record says
            self.write(left_over)
        self.save()

    def start_reading(self) -> None:
        self._wants_input = True
        self._follow_input()

    def stop_reading(self) -> None:
        self._wants_input = False
        self._follow_input()

    def write(self, line: bytes, answers: object = _NO_ANSWER) -> None:
        """`answers` is the id of the request that the line ends."""
        if not self._can_write:
            return
        if self._unsent:
            self._queue(memoryview(line), answers)
        elif (sent := self._send(line, answers)) < len(line) and self._can_write:
            self._queue(memoryview(line)[sent:], answers)
            self._poller.add_writer(self._output, self._on_writable)

    async def flush(self, seconds: float, *, is_last: bool) -> None:
        if self._unsent and is_last:
            self._outlet.make_room()
        await wait_while(lambda: self._unsent, seconds)

    def save(self, is_staged: bool = False) -> None:
        # Within a read it would count the lines twice, as open and as not yet taken.
        if not (self._is_taking or self._is_closed):
            place = self._cursor, self._edges, self._is_line_whole, self._is_output_cut
            if not self._record.progress.save((*place, self.requests, self.questions, is_staged)):
                ids = dict.fromkeys(key for key in self.requests if len(str(key)) < 100)
                self._record.progress.save((*place, ids, [], is_staged))
            self._outlet.is_noted_as_staged = is_staged

    def close(self) -> None:
        if not self._is_closed:
            self.stop_reading()
            self._poller.remove_writer(self._output)
            self._is_closed, self._can_write = True, False
            with contextlib.suppress(OSError):
                self._reading.close()
            self._outlet.close()
            self._record.close()

    @property
    def _may_take(self) -> bool:
        return self._wants_input and not self._is_congested and self._unsent_answers < _MOST_UNSENT_ANSWERS

    def _follow_input(self) -> None:
        has_rest = self._cursor < self._filled
        if (should_poll := self._may_take and not has_rest) != self._is_polled:
            self._is_polled = should_poll
            if should_poll:
                self._poller.add_reader(self._input, self._on_readable)
            else:
                self._poller.remove_reader(self._input)
        if has_rest and self._may_take and not self._is_due:
            self._is_due = True
            self._loop.call_soon(self._take_rest)

    def _on_readable(self) -> None:
        if (start := self._filled) > REWIND_BYTES:
            self._inbox[:start] = bytes(start)  # its end is where the zeros begin
            self._cursor = self._filled = start = 0
            self.save()
        try:
            count = self._reading.readinto(self._inbox[start : start + READ_BYTES])
        except OSError:
            count = 0
        if count:
            self._filled = start + count
            self._take()
        elif count == 0:
            self.stop_reading()
            self.on_end()

    def _take_rest(self) -> None:
        self._is_due = False
        if self._may_take:
            self._take()
            self._follow_input()

    def _take(self) -> None:
        data = self._inbox[self._cursor : self._filled].tobytes()
        if len(data) > REWIND_BYTES and len(parts := data.split(b"\n", _LINES_A_TURN)) > _LINES_A_TURN:
            data = data[: len(data) - len(parts[-1])]
        self._is_taking = True
        try:
            self.on_data(data)
        finally:
            self._is_taking = False
            self._cursor += len(data)
            if self._edges or data[-1] != 10:
                self._note_edges(data)
            self.save()  # the calls that it has begun go on only in the loop's next turn
        if self._cursor < self._filled:
            self._follow_input()

    def _note_edges(self, data: bytes) -> None:
        _, newline, begun = data.rpartition(b"\n")
        if newline:
            self._edges, self._is_line_whole = b"", True
        self._edges += begun
        if len(self._edges) > 2 * _EDGE_BYTES:
            self._edges, self._is_line_whole = self._edges[:_EDGE_BYTES] + self._edges[-_EDGE_BYTES:], False

    def _send(self, data: bytes | memoryview, answers: object) -> int:
        """Write as much of a line, or of its rest, as the client takes now."""
        request, was_cut = self.requests.get(answers, _NO_ANSWER), self._is_output_cut

        def note(sent: int, is_staged: bool) -> None:
            self._is_output_cut = data[sent - 1] != 10 if sent else was_cut
            if sent == len(data):
                self.requests.pop(answers, None)
            elif request is not _NO_ANSWER:
                self.requests[answers] = request
            self.save(is_staged)

        try:
            return self._outlet.write(data, note)
        except OSError:
            self._can_write = False
            self._unsent.clear()
            self._poller.remove_writer(self._output)
            self._loop.call_soon(self.on_end)
            return 0

    def _queue(self, data: memoryview, answers: object) -> None:
        self._unsent.append((data, answers))
        self._unsent_bytes += len(data)
        self._unsent_answers += answers is not _NO_ANSWER
        self._follow_output()

    def _on_writable(self) -> None:
        while self._unsent:
            data, answers = self._unsent[0]
            if not (sent := self._send(data, answers)):
                break
            self._unsent_bytes -= sent
            if sent < len(data):
                self._unsent[0] = data[sent:], answers
                break
            self._unsent.popleft()
            self._unsent_answers -= answers is not _NO_ANSWER
        else:
            self._poller.remove_writer(self._output)
        self._follow_output()

    def _follow_output(self) -> None:
        is_congested = self._unsent_bytes > (HIGH_WATER // 4 if self._is_congested else HIGH_WATER)
        if is_congested != self._is_congested:
            self._is_congested = is_congested
            self.on_congestion(is_congested)
        self._follow_input()
