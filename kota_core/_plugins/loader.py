"""Importing, registering, starting and stopping plugins. One that fails leaves nothing behind."""

import asyncio
import contextlib
import logging
from collections.abc import Collection
from functools import partial

from kota_core._api.gateway import Gateway
from kota_core._api.hookspecs import CORE_HOOKS, LOADING
from kota_core._api.plugins import PluginInfo
from kota_core._api.sessions import current_connection
from kota_core._base.errors import KotaError, StartupError
from kota_core._dispatch.background import Background
from kota_core._dispatch.contributions import Contributions
from kota_core._dispatch.registry import cause_of, checked_items
from kota_core._plugins.bundle import Bundle, Host
from kota_core._plugins.implementations import Implementations, Mistake
from kota_core._plugins.lifespan import Lifespan

log = logging.getLogger("kota")

_RETIRE_SECONDS = 60
# Enough for the time that a server gets to end.
_STOP_SECONDS, _DIRECT_STOP_SECONDS = 5, 11


class Loader:
    """`gateway` is what each plugin gets as `bundle.gateway`."""

    def __init__(self, gateway: Gateway, host: Host, background: Background, installed: Collection[str]) -> None:
        self.errors: dict[str, str] = {}
        self._gateway = gateway
        self._host = host
        self._registry = host.registry
        self._background = background
        self._installed = installed
        self._implementations: dict[str, Implementations] = {}
        self._lifespans: dict[Contributions, Lifespan] = {}

    def load(self, info: PluginInfo) -> None:
        """Before the gateway starts: import and register."""
        if plugin := self._register(info, self._import(info)):
            self._activate(plugin)

    async def load_live(self, info: PluginInfo) -> None:
        """While it runs: the same, with the import on a thread, and visible only once it has started."""
        plugin = self._register(info, await asyncio.to_thread(self._import, info))
        if plugin is None:
            return
        try:
            await self._start(plugin)
        except Exception as error:
            self._fail(info, "start", error)
        else:
            self._activate(plugin)

    async def start_all(self) -> None:
        for plugin in list(self._registry.active.values()):
            try:
                self._announce(plugin.info)
                await self._start(plugin)
            except StartupError:
                raise
            except Exception as error:
                self.unload(plugin.info.key)
                self._fail(plugin.info, "start", error)

    def unload(self, key: str) -> None:
        """Take a plugin out of the registry now, and close it once its calls in flight are done."""
        if (plugin := self._registry.deactivate(key)) in self._lifespans:
            self._background.spawn(self._retire(plugin))

    def reject(self, key: str, why: str) -> None:
        """Fail a plugin that has loaded, and has not started."""
        self._fail(self._registry.deactivate(key).info, "load", KotaError(why))

    def mistakes(self, key: str, *, is_guard: bool) -> list[Mistake]:
        found = self._implementations.get(key)
        return list(found.mistakes(self._registry.hooks, is_guard=is_guard)) if found else []

    async def stop_all(self) -> None:
        stopping = [asyncio.create_task(self._stop(plugin)) for plugin in self._lifespans]
        if stopping:
            is_direct = (connection := current_connection()) and connection.is_direct
            _, late = await asyncio.wait(stopping, timeout=_DIRECT_STOP_SECONDS if is_direct else _STOP_SECONDS)
            for task in late:
                task.cancel()

    def _import(self, info: PluginInfo) -> object | None:
        try:
            if info.problem:
                raise KotaError(info.problem)
            self._announce(info)
            return info.load()
        except (Exception, SystemExit) as error:
            self._fail(info, "load", error)
            return None

    def _announce(self, info: PluginInfo) -> None:
        """Raises `KotaError` if it must not go on."""
        for listener in self._registry.collect(LOADING):
            listener(info.key)
        for need in info.needs:
            if need not in self._registry.active:
                fix = "Mend or enable it" if need in self._installed else "Install it"
                raise KotaError(f"it needs {need}, which is not running. {fix}.")

    def _register(self, info: PluginInfo, module: object | None) -> Contributions | None:
        if module is None:
            return None
        plugin = Contributions(info)
        try:
            self._implementations[info.key] = hooks = Implementations(module, info.key)
            plugin.call_hook = partial(hooks.call, Bundle(self._gateway, plugin, self._host))
            for name, spec in CORE_HOOKS.items():
                plugin.items[name] = checked_items(plugin, name, spec)
        except (Exception, SystemExit) as error:
            self._fail(info, "register", error)
            return None
        return plugin

    def _activate(self, plugin: Contributions) -> None:
        self.errors.pop(plugin.info.key, None)
        self._registry.activate(plugin)

    def _fail(self, info: PluginInfo, step: str, error: BaseException) -> None:
        message = f"The plugin {info.key} failed to {step}: {cause_of(error)}"
        self.errors[info.key] = self._gateway.secrets.redact(message)
        log.warning("%s", self.errors[info.key], exc_info=error if log.isEnabledFor(logging.DEBUG) else None)

    async def _start(self, plugin: Contributions) -> None:
        lifespan = Lifespan(plugin.info.key, plugin.lifespans, self._background.context.copy())
        await lifespan.enter()
        self._lifespans[plugin] = lifespan

    async def _retire(self, plugin: Contributions) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_RETIRE_SECONDS):
                while plugin.workers.in_flight:
                    await asyncio.sleep(0.05)
        await self._stop(plugin, patience=_RETIRE_SECONDS)

    async def _stop(self, plugin: Contributions, patience: float = 1) -> None:
        # Those that need it close first, unless they hang.
        dependents = [
            lifespan.left
            for other, lifespan in self._lifespans.items()
            if plugin.info.key in other.info.needs and not lifespan.left.done()
        ]
        if dependents:
            await asyncio.wait(dependents, timeout=patience)
        await self._lifespans[plugin].leave()
        self._lifespans.pop(plugin, None)
        plugin.workers.close()
