"""Newline framing with a bound, for both ends of stdio."""

import re
from collections.abc import Callable

_EDGE_BYTES = 512
_ID = rb'"id"\s*:\s*(?:(-?\d+)|"([^"\\]*)")\s*'
_FLAT_MEMBER = rb'"\w+"\s*:\s*"[^"\\]*"\s*'
_ID_IN_HEAD = re.compile(rb"[^{]*\{\s*(?:%s,\s*)*%s," % (_FLAT_MEMBER, _ID))
_ID_IN_TAIL = re.compile(rb"%s(?:,\s*%s)*\}\s*$" % (_ID, _FLAT_MEMBER))


class LineReader:
    """Splits a byte stream into lines, and holds at most `limit` bytes.

    A longer line is dropped. `on_oversize` gets the id of its JSON-RPC message, if that stands near either end.
    """

    def __init__(
        self, limit: int, on_line: Callable[[bytes], object], on_oversize: Callable[[int | str | None], object]
    ) -> None:
        self._limit = limit
        self._on_line = on_line
        self._on_oversize = on_oversize
        self._parts: list[bytes] = []
        self._size = 0
        self._head: bytes | None = None

    def feed(self, data: bytes) -> None:
        """Take the next bytes of the stream."""
        start = 0
        while (end := data.find(b"\n", start)) >= 0:
            if self._size or end - start > self._limit:
                self._hold(data[start:end])
                self.flush()
            else:
                self._on_line(data[start:end])
            start = end + 1
        if start < len(data):
            self._hold(data[start:])

    def flush(self) -> None:
        """End the current line, as at the end of the stream."""
        line, head = b"".join(self._parts), self._head
        self._parts, self._size, self._head = [], 0, None
        if head is not None:
            found = _ID_IN_HEAD.match(head) or _ID_IN_TAIL.search(line)
            self._on_oversize(found and (int(found[1]) if found[1] else found[2].decode("utf-8", "replace")))
        elif line:
            self._on_line(line)

    def _hold(self, part: bytes) -> None:
        self._parts.append(part)
        self._size += len(part)
        if self._size > self._limit:
            held = b"".join(self._parts)
            self._head = self._head or held[:_EDGE_BYTES]
            self._parts = [held[-_EDGE_BYTES:]]
