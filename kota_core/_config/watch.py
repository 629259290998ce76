"""Noticing edits. Polling a handful of files is cheap, and works through symlinks and on every file system."""

import asyncio
import contextvars
import inspect
import logging
import time
from collections.abc import Callable
from pathlib import Path

from kota_core._base.errors import KotaError

log = logging.getLogger("kota")

POLL_SECONDS = 0.2
# Some editors save by deleting the file and writing a new one.
_GONE_SECONDS = 0.5


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Watch:
    """Calls `on_change`, plain or async, when a file differs from when it was last seen."""

    def __init__(self, path: Path, on_change: Callable[[], object]) -> None:
        self.path = path
        self.problem: str | None = None
        """Why its last edit could not be applied."""
        self._on_change = on_change
        self._seen = _stamp(path)
        self._gone_since: float | None = None
        self._applying: asyncio.Task[None] | None = None

    async def check(self, context: contextvars.Context) -> bool:
        """True if it has found an edit."""
        # In a task of its own: the request that noticed the edit may be cancelled halfway.
        if is_edited := self._changed():
            self._applying = asyncio.create_task(self._apply(after=self._applying), context=context.copy())
        if self._applying and not self._applying.done():
            await asyncio.wait([self._applying])
        return is_edited

    async def _apply(self, after: "asyncio.Task[None] | None") -> None:
        if after:
            await asyncio.wait([after])
        try:
            if inspect.isawaitable(outcome := self._on_change()):
                await outcome
            self.problem = None
        except KotaError as error:
            self.problem = str(error)
        except Exception:
            log.exception("%s: applying the edit failed", self.path)

    def _changed(self) -> bool:
        stamp = _stamp(self.path)
        if stamp is None and self._seen is not None:
            self._gone_since = self._gone_since or time.monotonic()
            if time.monotonic() - self._gone_since < _GONE_SECONDS:
                return False
        changed, self._seen, self._gone_since = stamp != self._seen, stamp, None
        return changed
