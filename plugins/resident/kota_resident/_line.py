"""The resident's end of its link to a stub. It never waits for a stub, which may be stopped."""

import asyncio
import contextlib
from typing import Any

from kota_resident._polling import new_poller
from kota_resident._stub.link import Link, framed
from kota_resident._waiting import wait_while

_MOST_UNSENT_LOG_BYTES = 1 << 20


class Line:
    def __init__(self, link: Link) -> None:
        self.link = link
        self._descriptor = link.socket.fileno()
        self._poller = new_poller()
        self._unsent = bytearray()
        self._is_readable = asyncio.Event()
        self._is_closed = False

    async def receive(self) -> tuple[Any, ...] | None:
        """None once the stub has gone."""
        while not self._is_closed:
            with contextlib.suppress(BlockingIOError):
                return self.link.receive()
            self._is_readable.clear()
            self._poller.add_reader(self._descriptor, self._on_readable)
            await self._is_readable.wait()
        return None

    def send(self, *message: object) -> None:
        if not self._is_closed:
            was_empty = not self._unsent
            self._unsent += framed(message)
            if was_empty and not self._write():
                self._poller.add_writer(self._descriptor, self._on_writable)

    def say(self, text: str) -> None:
        """Have the stub write to its stderr, unless nobody reads that."""
        if len(self._unsent) < _MOST_UNSENT_LOG_BYTES:
            self.send("say", text)

    async def flush(self, seconds: float) -> None:
        await wait_while(lambda: self._unsent, seconds)

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._poller.remove_reader(self._descriptor)
            self._poller.remove_writer(self._descriptor)
            self.link.close()
            self._is_readable.set()

    def _on_readable(self) -> None:
        self._poller.remove_reader(self._descriptor)
        self._is_readable.set()

    def _on_writable(self) -> None:
        if self._write():
            self._poller.remove_writer(self._descriptor)

    def _write(self) -> bool:
        """Whether all is sent."""
        try:
            del self._unsent[: self.link.socket.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:  # `receive` finds that out too
            self._unsent.clear()
        return not self._unsent
