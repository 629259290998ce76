"""Writing to a client, and noting how far that has got, when the resident may die between the two."""

import contextlib
import io
import os
import sys
from collections.abc import Callable, Sequence

Note = Callable[[int, bool], None]
"""Saves that so many bytes count as sent, and whether the stage holds some of those."""

# A pipe that its client reads takes this much in one write.
_SURELY_WHOLE_BYTES = 32 << 10
_STAGE_BYTES = 64 << 10


def new_stage() -> list[int]:
    """A pipe that the stub holds too. Linux moves bytes from it to the client in a step that no kill can split."""
    if sys.platform == "linux":
        return list(os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC))
    return []


class Outlet:
    def __init__(self, writing: io.RawIOBase, stage: Sequence[int]) -> None:
        self.descriptor = writing.fileno()
        self._writing, self._stage, self._can_splice = writing, stage, bool(stage)
        self.is_noted_as_staged = False
        """What the record says. Whoever saves that sets this."""

    def left_over(self) -> bytes:
        """Empty the stage."""
        with contextlib.suppress(BlockingIOError):
            return os.read(self._stage[0], _STAGE_BYTES) if self._stage else b""
        return b""

    def write(self, data: bytes | memoryview, note: Note) -> int:
        """How much the client has taken, which is also the last note. Raises `OSError` if it has gone."""
        if sys.platform == "linux" and self._can_splice:
            if self.is_noted_as_staged:
                note(0, False)
            note(staged := os.write(self._stage[1], data[:_STAGE_BYTES]), True)
            try:
                sent = os.splice(self._stage[0], self.descriptor, staged, flags=os.SPLICE_F_NONBLOCK)
            except OSError as error:
                sent, self._can_splice = 0, isinstance(error, BlockingIOError)
            if sent < staged:
                note(sent, False)
                self.left_over()
            # Else a plain write finds out why not. It cannot wait, since uvloop reports a broken pipe only once.
            if self._can_splice:
                return sent
        # Death between the note and the write loses an answer, and the other way round it sends two. The first gap is a
        # few instructions. In the second, the system runs the client that the write has woken.
        note(noted := len(data) if len(data) <= _SURELY_WHOLE_BYTES else 1, False)
        if (sent := self._writing.write(data) or 0) != noted:
            note(sent, False)
        return sent

    def make_room(self) -> None:
        """For the last answers. Each one from the stage takes one of a pipe's 16 pages, which plain writes share."""
        if sys.platform == "linux" and self._can_splice:
            import fcntl

            self._can_splice = False
            with contextlib.suppress(OSError):  # it is no pipe, or may not grow
                fcntl.fcntl(self.descriptor, fcntl.F_SETPIPE_SZ, 2 * fcntl.fcntl(self.descriptor, fcntl.F_GETPIPE_SZ))

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._writing.close()
        for each in self._stage:
            os.close(each)
