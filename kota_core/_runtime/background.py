"""Work that belongs to no request."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from kota_core._model.users import acting_as


class Background:
    """Owns tasks, and cancels them when the gateway stops."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        with acting_as(None):  # and not for the user whose request happens to start it
            task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
