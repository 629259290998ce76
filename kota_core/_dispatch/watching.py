"""Applying edits of the files that the gateway and its plugins watch."""

import asyncio

from kota_core._config.watch import POLL_SECONDS, Watch
from kota_core._dispatch.registry import Registry


class Watches:
    def __init__(self, registry: Registry) -> None:
        self.own: list[Watch] = []
        self._registry = registry

    async def check(self) -> None:
        for watch in self.own + [each for plugin in self._registry.active.values() for each in plugin.watches]:
            await watch.check()

    async def keep_checking(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            await self.check()
