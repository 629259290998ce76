"""Rate and concurrency limits."""

import contextlib
import math
import time
from collections import Counter, deque
from collections.abc import AsyncIterator
from typing import Protocol

from kota_core import JSON, Call, Handler, KotaError
from kota_policy._grants import Access

WINDOW_SECONDS = 60


class OverLimit(KotaError):
    """A call is refused. `wait` is the seconds until the rate allows one, or None when it is over the concurrency."""

    http_status = 429

    def __init__(self, limit: int, wait: float | None) -> None:
        if wait is None:
            super().__init__(f"Concurrency limit: this token may run {limit} calls at a time. Wait for one to finish.")
        else:
            super().__init__(
                f"Rate limit: this token may make {limit} calls a minute. Try again in {math.ceil(wait)} s."
            )


class Limiter(Protocol):
    """Counts calls. A plugin may provide one as a service, to count across processes."""

    def slot(
        self, name: str, rate: int | None, concurrency: int | None
    ) -> contextlib.AbstractAsyncContextManager[None]:
        """Held for one call. Entering raises `OverLimit`, or another `KotaError` if it cannot count."""


class LocalLimiter:
    def __init__(self) -> None:
        self._starts: dict[str, deque[float]] = {}
        self._running: Counter[str] = Counter()

    @contextlib.asynccontextmanager
    async def slot(self, name: str, rate: int | None, concurrency: int | None) -> AsyncIterator[None]:
        now, starts = time.monotonic(), self._starts.setdefault(name, deque())
        while starts and starts[0] <= now - WINDOW_SECONDS:
            starts.popleft()
        if rate and len(starts) >= rate:
            raise OverLimit(rate, starts[0] + WINDOW_SECONDS - now)
        if concurrency and self._running[name] >= concurrency:
            raise OverLimit(concurrency, None)
        if rate:
            starts.append(now)
        self._running[name] += 1
        try:
            yield
        finally:
            self._running[name] -= 1


async def limited(limiter: Limiter, access: Access, call: Call, proceed: Handler) -> JSON:
    async with limiter.slot(call.caller.name, access.rate, access.concurrency):
        return await proceed(call)
