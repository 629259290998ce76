"""Server-sent events, with a bound on each, so that one overlong event spoils no other."""

import codecs
from typing import NamedTuple

from kota_core import LineReader


class Event(NamedTuple):
    """One event. If it was over the limit, it has no data, and the id of its message where that could be seen."""

    name: str
    data: bytes | None
    oversize_id: int | str | None = None


class EventParser:
    """Keeps `last_id` and `retry_seconds` across the streams that it is fed."""

    def __init__(self, limit: int) -> None:
        self.last_id = ""
        self.retry_seconds = 1.0
        self._limit = limit
        self.restart()

    def restart(self) -> None:
        """Forget a half-read event."""
        self._lines = LineReader(self._limit, self._on_line, self._on_oversize)
        self._ready: list[Event] = []
        self._start: bytes | None = b""
        """The stream's first bytes, while they may yet be a byte order mark."""
        self._after_return = False
        self._begin_event()

    def feed(self, data: bytes) -> list[Event]:
        if self._start is not None:
            data, self._start = self._start + data, None
            if len(data) < len(codecs.BOM_UTF8) and codecs.BOM_UTF8.startswith(data):
                self._start = data
                return []
            data = data.removeprefix(codecs.BOM_UTF8)
        if data:  # a line ends in CR, LF or both, and the two may come in different chunks
            data, self._after_return = data.removeprefix(b"\n" * self._after_return), data.endswith(b"\r")
        self._lines.feed(data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data)
        ready, self._ready = self._ready, []
        return ready

    def _begin_event(self) -> None:
        self._name, self._id, self._size = "message", self.last_id, 0
        self._data: list[bytes] = []
        self._oversize: Event | None = None

    def _on_line(self, line: bytes) -> None:
        field, _, value = line.partition(b":")
        if not line:
            if self._oversize or any(self._data):
                self._ready.append(self._oversize or Event(self._name, b"\n".join(self._data)))
            self.last_id = self._id
            self._begin_event()
        elif field == b"data":
            self._size += len(value)
            if self._size > self._limit:
                self._on_oversize(None)
            else:
                self._data.append(value.removeprefix(b" "))
        elif field == b"event":
            self._name = value.strip().decode("utf-8", "replace") or "message"
        elif field == b"id" and value.isascii() and (text := value.strip().decode()).isprintable():
            self._id = text  # only what can go back in a header
        elif field == b"retry" and value.strip().isdigit():
            self.retry_seconds = min(float(value) / 1000, 30)

    def _on_oversize(self, message_id: int | str | None) -> None:
        self._oversize = self._oversize or Event(self._name, None, message_id)
