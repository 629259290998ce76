"""Work that belongs to no request."""

import asyncio
import contextvars
from collections.abc import Coroutine
from typing import Any

from kota_core._api.users import acting_as


class Background:
    """Owns tasks, and cancels them when the gateway stops."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()
        self.context = contextvars.Context()
        """The gateway's own, so that the work is not done for the user or session whose request happens to start it."""

    def begin(self) -> None:
        with acting_as(None):
            self.context = contextvars.copy_context()

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work, context=self.context.copy())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
