"""Applying edits of the files that the gateway and its plugins watch."""

import asyncio
import logging

from kota_core._api.process import Process
from kota_core._config.watch import POLL_SECONDS, Watch
from kota_core._dispatch.background import Background
from kota_core._dispatch.registry import Registry

log = logging.getLogger("kota")


class Watches:
    def __init__(self, registry: Registry, process: Process, background: Background) -> None:
        self.own: list[Watch] = []
        self._registry = registry
        self._process = process
        self._background = background

    async def check(self) -> None:
        watches = self.own + [each for plugin in self._registry.active.values() for each in plugin.watches]
        # An edit is for all, whoever's request notices it.
        edited = {watch.path.name for watch in watches if await watch.check(self._background.context)}
        for name in sorted(each for each in edited if "." in each):  # the others are no config
            self._process.happened("config changed", name)
        problems = list(dict.fromkeys(watch.problem for watch in watches if watch.problem))
        for problem in (each for each in problems if each not in self._process.broken_edits):
            log.warning("%s The last good state stays in use.", problem)
        self._process.broken_edits = problems

    async def keep_checking(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            await self.check()
