"""Rate and concurrency limits."""

import asyncio
import contextlib
import math
import time
from collections import Counter, deque
from collections.abc import AsyncIterator
from typing import Protocol

from kota_core import JSON, Call, Handler, KotaError, ProtocolError, wire
from kota_policy._grants import Access

WINDOW_SECONDS = 60
_TURN_SECONDS = 0.05


class OverLimit(KotaError):
    """A call is refused. `wait` is the seconds until the rate allows one, or None when it is over the concurrency."""

    http_status = 429

    def __init__(self, limit: int, wait: float | None) -> None:
        self.wait = wait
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
        self._running[name] += bool(concurrency)
        try:
            yield
        finally:
            self._running[name] -= bool(concurrency)


class _Slot:
    """A call's place among its caller's, which it gives up while it waits for a person."""

    def __init__(self, limiter: Limiter, name: str, concurrency: int | None) -> None:
        self._limiter, self._name, self._concurrency = limiter, name, concurrency
        self._held = contextlib.AsyncExitStack()
        self._questions = 0
        self._has_ended = False

    async def take(self, rate: int | None, *, patiently: bool) -> None:
        while not self._has_ended:
            try:
                await self._held.enter_async_context(self._limiter.slot(self._name, rate, self._concurrency))
                break
            except OverLimit as over:
                if not patiently or over.wait is not None:
                    raise
            await asyncio.sleep(_TURN_SECONDS)

    async def end(self) -> None:
        self._has_ended = True
        await self._held.aclose()

    @contextlib.asynccontextmanager
    async def lent(self) -> AsyncIterator[None]:
        self._questions += 1
        await self._held.aclose()
        try:
            yield
        except ProtocolError:
            await self._take_back()
            raise
        else:
            await self._take_back()
        finally:
            self._questions -= 1

    async def _take_back(self) -> None:
        try:
            if self._questions == 1:
                await self.take(None, patiently=True)
        except KotaError as error:
            raise ProtocolError(wire.INTERNAL_ERROR, str(error)) from None


def counts(call: Call) -> bool:
    """A call through `kota_call`, or through its own route, counts once. Each that a script or a tool makes counts."""
    route = call.parent if call.parent and call.parent.method == wire.ROUTE_METHOD else None
    return not (call.is_passed_on or (route and route.entry.name == call.entry.name))


def _is_script(call: Call) -> bool:
    return "script" in call.entry.tags


async def limited(limiter: Limiter, access: Access, call: Call, proceed: Handler) -> JSON:
    # A script holds no slot, or with one allowed it could call nothing. Its calls wait for their turns.
    # What any other tool calls runs in that tool's slot.
    needs_slot = not _is_script(call) and (call.parent is None or _is_script(call.parent))
    slot = _Slot(limiter, call.caller.name, access.concurrency if needs_slot else None)
    await slot.take(access.rate, patiently=call.parent is not None and call.parent.parent is None)
    if access.concurrency and needs_slot:
        call.while_user_is_asked(slot.lent)
    try:
        return await proceed(call)
    finally:
        await slot.end()
