"""What the next resident must know of a connection, in memory that its stub holds on to.

A resident may be killed between any two instructions. So the client's bytes are read straight into this memory, and
each note is written beside the last one, and then made to count by changing a single byte.
"""

import marshal
import mmap
import os
import sys
import tempfile
from typing import Any

READ_BYTES = 1 << 16
REWIND_BYTES = 1 << 11
"""Reads follow each other in the inbox until it has this much, so that most need no clearing."""

_HEAD_BYTES = 8
_INBOX_BYTES = REWIND_BYTES + READ_BYTES
_PROGRESS_BYTES, _NOTES_BYTES = 1 << 18, 1 << 20
SIZE = _HEAD_BYTES + _INBOX_BYTES + 2 * (_PROGRESS_BYTES + _NOTES_BYTES)


class Slot:
    """Holds one value, which is always whole."""

    def __init__(self, memory: mmap.mmap, switch: int, start: int, size: int) -> None:
        self._memory, self._switch, self._size = memory, switch, size
        self._starts = 0, start, start + size

    def read(self) -> Any:
        """None if nothing was saved."""
        start = self._starts[side] if (side := self._memory[self._switch]) else None
        return None if start is None else marshal.loads(self._memory[start : start + self._size])

    def save(self, value: Any) -> bool:
        """False if it is too large."""
        memory, data = self._memory, marshal.dumps(value)
        if (size := len(data)) > self._size:
            return False
        start = self._starts[side := 2 if memory[self._switch] == 1 else 1]
        memory[start : start + size] = data
        memory[self._switch] = side
        return True


class Record:
    """`progress` changes with each message, and `notes` seldom."""

    def __init__(self, handle: int | str) -> None:
        """`handle` is a descriptor, which this closes, or on Windows a name."""
        if sys.platform == "win32":
            self._memory = mmap.mmap(-1, SIZE, str(handle))
        else:
            with open(handle, "r+b", 0) as file:
                self._memory = mmap.mmap(file.fileno(), SIZE)
        self.inbox = memoryview(self._memory)[_HEAD_BYTES : _HEAD_BYTES + _INBOX_BYTES]
        start = _HEAD_BYTES + _INBOX_BYTES
        self.progress = Slot(self._memory, 0, start, _PROGRESS_BYTES)
        self.notes = Slot(self._memory, 1, start + 2 * _PROGRESS_BYTES, _NOTES_BYTES)

    def close(self) -> None:
        self.inbox.release()
        self._memory.close()


def new_memory(folder: str) -> int:
    """A descriptor for a `Record`. Only the pages that are used take memory."""
    if sys.platform == "linux" and hasattr(os, "memfd_create"):  # a Python that is built for old systems lacks it
        descriptor = os.memfd_create("kota-session")
    else:
        with tempfile.TemporaryFile(dir=folder) as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, SIZE)
    return descriptor
