"""A bundle's contexts, held open by one task, since task groups and cancel scopes must be left where they began."""

import asyncio
import contextlib
import logging
from collections.abc import Sequence
from contextvars import Context

from kota_core._base.errors import KotaError
from kota_core._dispatch.contributions import OpenContext

log = logging.getLogger("kota")

_ENTER_SECONDS = 20


class Lifespan:
    def __init__(self, key: str, contexts: Sequence[OpenContext], context: Context) -> None:
        """`context` is the gateway's own: a user's call, or one session's, may have enabled the bundle."""
        self._key = key
        self._entered: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._leaving = asyncio.Event()
        if not contexts:
            self._leaving.set()
        self.left = asyncio.create_task(self._hold(contexts), context=context)

    async def enter(self) -> None:
        try:
            await asyncio.wait([self._entered], timeout=_ENTER_SECONDS)
        finally:
            if not self._entered.done():
                self.left.cancel()
        if not self._entered.done():
            raise KotaError(f"its lifespan did not open within {_ENTER_SECONDS} seconds.")
        self._entered.result()

    async def leave(self) -> None:
        self._leaving.set()
        await asyncio.wait([self.left])

    async def _hold(self, contexts: Sequence[OpenContext]) -> None:
        try:
            async with contextlib.AsyncExitStack() as stack:
                for open_context in contexts:
                    await stack.enter_async_context(open_context())
                self._entered.set_result(None)
                await self._leaving.wait()
        except Exception as error:
            if self._entered.done():
                log.exception("The lifespan of the plugin %s failed", self._key)
            else:
                self._entered.set_exception(error)
