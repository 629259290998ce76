"""Where a plugin's functions run."""

import asyncio
import contextvars
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from weakref import WeakValueDictionary

from kota_core._api.users import current_user
from kota_core._base.errors import Refusal

POOL_THREADS = 16
THREADS_PER_CALLER = 8
MOST_CALLS_IN_FLIGHT = 512


class Workers:
    """One plugin's own threads, so that a plugin that blocks holds up only itself."""

    def __init__(self, key: str) -> None:
        self.in_flight = 0
        self.for_users = 0
        """How many of those are for a user."""
        self._key = key
        self._pool: ThreadPoolExecutor | None = None
        self._shares: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    def share_of(self, caller: str) -> asyncio.Semaphore:
        """To hold while a plain function runs for this caller, so that it leaves threads for the others."""
        return self._shares.setdefault(caller, asyncio.Semaphore(THREADS_PER_CALLER))

    async def run(self, function: Callable[..., Any], *args: Any) -> Any:
        """Await an async function, or run a plain one on a thread."""
        if self.in_flight >= MOST_CALLS_IN_FLIGHT:
            raise Refusal(f"{self._key} is overloaded, with {self.in_flight} calls in flight. Try again shortly.")
        self.in_flight += 1
        self.for_users += (is_for_user := current_user() is not None)
        try:
            if inspect.iscoroutinefunction(function):
                return await function(*args)
            self._pool = self._pool or ThreadPoolExecutor(POOL_THREADS, f"kota-{self._key}")
            context = contextvars.copy_context()
            running = asyncio.wrap_future(self._pool.submit(context.run, function, *args))
            if running.done():  # as it can be on a newer Python; what the thread has sent must still go first
                await asyncio.sleep(0)
            outcome = await running
            return await outcome if inspect.isawaitable(outcome) else outcome
        except SystemExit as error:
            raise RuntimeError(f"it called sys.exit({error.code!r})") from error
        finally:
            self.in_flight -= 1
            self.for_users -= is_for_user

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)
