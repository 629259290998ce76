"""One replica: the shared services that it provides, and how it keeps in step with the others."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any

from kota_auth import CredentialStore
from kota_core import Bundle, ContextStore, KotaError
from kota_policy import Limiter
from kota_replicas._bus import EVERYONE, Bus, needing_redis
from kota_replicas._limiter import SharedLimiter
from kota_replicas._relay import Relay
from kota_replicas._state import CREDENTIALS, SharedContext, SharedTexts
from kota_storage import Database

log = logging.getLogger("kota")

_CATCH_UP_SECONDS = 2
_OPEN_KEY = "kota:open-toolboxes"
# Toolboxes stay open until the last replica has been gone for this long.
_OPEN_SECONDS = 60


class Replica:
    def __init__(self, bundle: Bundle, database: Database, redis_url: str) -> None:
        self._bundle = bundle
        self._gateway = gateway = bundle.gateway
        self._bus = Bus(redis_url, gateway.process.id)
        self._context = SharedContext(database, lambda: self._bus.announce_blocking("context"))
        self._tasks: set[asyncio.Task[None]] = set()
        self._behind = asyncio.Event()
        self._followed: Any = None
        self._open: set[str] = set()
        self._bus.handlers |= dict.fromkeys(("context", "toolbox"), lambda _: self._behind.set())
        bundle.provide(ContextStore, self._context)
        bundle.provide(CredentialStore, SharedTexts(database, CREDENTIALS))
        bundle.provide(Limiter, SharedLimiter(self._bus.redis))
        self.relay = Relay(gateway, self._bus, self._spawn)
        bundle.add_interceptor(self.relay.intercept, phase="resolve", order=-100)
        bundle.add_lifespan(self._running)

    def checks(self) -> list[tuple[str, Callable[[], Awaitable[object]]]]:
        return [("database", lambda: self._bundle.run(self._context.read)), ("redis", self._bus.redis.ping)]

    @contextlib.asynccontextmanager
    async def _running(self) -> AsyncIterator[None]:
        if self._gateway.process.address:  # one command from a shell follows nobody
            self._spawn(self._bus.listen(self._behind.set))
            await self._share_toolboxes()
            self._spawn(self._keep_in_step())
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._bus.listening.wait(), _CATCH_UP_SECONDS)
        try:
            yield
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            await self._bus.close()

    async def _keep_in_step(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._behind.wait(), _CATCH_UP_SECONDS)
            self._behind.clear()
            outcomes = await asyncio.gather(
                self._gateway.bundles.refresh(), self._share_toolboxes(), return_exceptions=True
            )
            for error in filter(None, outcomes):
                self._gateway.warn(f"This replica cannot catch up, and keeps its last state. {error}")

    async def _share_toolboxes(self) -> None:
        """Add the toolboxes that are open here to the shared set, and open those that are open elsewhere."""
        # By a hook and not a dependency, since what a guard depends on cannot be disabled.
        toolboxes = next(iter(self._gateway.collect("kota_toolboxes")), None)
        if toolboxes is None:
            return
        if toolboxes is not self._followed:
            self._followed = toolboxes
            toolboxes.on_open(self._opened_here)
        redis = self._bus.redis
        with contextlib.suppress(KotaError), needing_redis("open toolboxes are shared later"):
            if self._open and await redis.sadd(_OPEN_KEY, *self._open):
                await self._bus.send(EVERYONE, "toolbox")
            await redis.expire(_OPEN_KEY, _OPEN_SECONDS)
            for name in await redis.smembers(_OPEN_KEY):
                toolboxes.open(name.decode())

    def _opened_here(self, toolbox: str) -> None:
        self._open.add(toolbox)
        self._behind.set()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            log.warning("%s", task.exception())
