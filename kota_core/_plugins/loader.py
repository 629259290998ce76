"""Importing, registering, starting and stopping plugins. One that fails leaves nothing behind."""

import asyncio
import contextlib
import logging
from typing import TYPE_CHECKING, Any

import pluggy

from kota_core._catalog import list_changes
from kota_core._errors import KotaError, StartupError, did_you_mean
from kota_core._plugins import hooks
from kota_core._plugins.bundle import Bundle
from kota_core._plugins.discovery import PluginInfo
from kota_core._plugins.lifespan import Lifespan

if TYPE_CHECKING:
    from kota_core._gateway import Gateway

log = logging.getLogger("kota")

_CORE_HOOKS = [name for name in vars(hooks) if name.startswith("kota_")]
_RETIRE_SECONDS = 60
_STOP_SECONDS = 3


class Loader:
    """Holds the bundles that are loaded."""

    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        self._lifespans: dict[Bundle, Lifespan] = {}
        self.active: dict[str, Bundle] = {}
        self.errors: dict[str, str] = {}

    def load(self, info: PluginInfo) -> None:
        """Before the gateway starts: import and register."""
        if bundle := self._register(info, self._import(info)):
            self._activate(bundle)

    async def load_live(self, info: PluginInfo) -> None:
        """While it runs: the same, with the import on a thread, and visible only once it has started."""
        bundle = self._register(info, await asyncio.to_thread(self._import, info))
        if bundle is None:
            return
        try:
            await self._start(bundle)
        except Exception as error:
            self._fail(info, "start", error)
        else:
            self._activate(bundle)

    async def start_all(self) -> None:
        for bundle in list(self.active.values()):
            try:
                self._check_needs(bundle._info)
                await self._start(bundle)
            except StartupError:
                raise
            except Exception as error:
                self.unload(bundle.key)
                self._fail(bundle._info, "start", error)

    def unload(self, key: str) -> None:
        """Take a bundle out of the catalog now, and close it once its calls in flight are done."""
        bundle = self.active.pop(key)
        self._gateway._plugins_changed(list_changes(bundle._all_entries(), ()))
        if bundle in self._lifespans:
            self._gateway._spawn(self._retire(bundle))

    async def stop_all(self) -> None:
        stopping = [asyncio.create_task(self._stop(bundle)) for bundle in self._lifespans]
        if stopping:
            _, late = await asyncio.wait(stopping, timeout=_STOP_SECONDS)
            for task in late:
                task.cancel()

    def collect(self, hook: str) -> list[Any]:
        results = []
        for bundle in list(self.active.values()):
            if hook not in bundle._hook_results:
                try:
                    self._call(bundle, hook)
                except Exception:
                    log.exception("The hook %s of the plugin %s failed, and was skipped", hook, bundle.key)
                    bundle._hook_results[hook] = []
            results += bundle._hook_results[hook]
        return results

    def _import(self, info: PluginInfo) -> object | None:
        try:
            if info.problem:
                raise KotaError(info.problem)
            self._check_needs(info)
            return info._load()
        except (Exception, SystemExit) as error:
            self._fail(info, "load", error)
            return None

    def _check_needs(self, info: PluginInfo) -> None:
        for need in info.needs:
            if need not in self.active:
                fix = "Mend or enable it" if need in self._gateway.bundles.installed else "Install it"
                raise KotaError(f"it needs {need}, which is not running. {fix}.")

    def _register(self, info: PluginInfo, plugin: object | None) -> Bundle | None:
        if plugin is None:
            return None
        # A manager for each plugin, so that its hooks run, fail and go away apart from the others'.
        manager = pluggy.PluginManager("kota")
        manager.add_hookspecs(hooks)
        bundle = Bundle(self._gateway, info, manager.hook)
        try:
            manager.register(plugin, info.key)
            for hook in _CORE_HOOKS:
                self._call(bundle, hook)
            bundle._sections = bundle._hook_results["kota_context_sections"]
        except (Exception, SystemExit) as error:
            self._fail(info, "register", error)
            return None
        self._warn_of_misspelling(info, [caller.name for caller in manager.get_hookcallers(plugin) or ()])
        return bundle

    def _warn_of_misspelling(self, info: PluginInfo, names: list[str]) -> None:
        if not names:
            self._gateway.warn(f"The plugin {info.key} has no hook. Mark kota_register with @kota_core.hookimpl.")
        for name in names:
            # A plugin may declare hooks of its own, so only a near miss of the one that matters most is suspect.
            if name != "kota_register" and name.startswith("kota_reg") and did_you_mean(name, ["kota_register"]):
                self._gateway.warn(f"The plugin {info.key} has a hook named {name}. Did you mean kota_register?")

    def _call(self, bundle: Bundle, hook: str) -> None:
        caller = getattr(bundle._hooks, hook, None)
        results = caller(bundle=bundle) if caller else ()
        bundle._hook_results[hook] = [] if hook == "kota_register" else [item for each in results for item in each]

    def _activate(self, bundle: Bundle) -> None:
        self.active[bundle.key] = bundle
        self.errors.pop(bundle.key, None)
        self._gateway._plugins_changed(list_changes((), bundle._all_entries()))

    def _fail(self, info: PluginInfo, step: str, error: BaseException) -> None:
        cause = str(error) if isinstance(error, KotaError) else f"{type(error).__name__}: {error}"
        self.errors[info.key] = self._gateway.secrets.redact(f"The plugin {info.key} failed to {step}: {cause}")
        log.warning("%s", self.errors[info.key], exc_info=error if log.isEnabledFor(logging.DEBUG) else None)

    async def _start(self, bundle: Bundle) -> None:
        lifespan = Lifespan(bundle.key, bundle._lifespans)
        await lifespan.enter()
        self._lifespans[bundle] = lifespan

    async def _retire(self, bundle: Bundle) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_RETIRE_SECONDS):
                while bundle._in_flight:
                    await asyncio.sleep(0.05)
        await self._stop(bundle, patience=_RETIRE_SECONDS)

    async def _stop(self, bundle: Bundle, patience: float = 1) -> None:
        # Those that need it close first, unless they hang.
        dependents = [
            lifespan.left
            for other, lifespan in self._lifespans.items()
            if bundle.key in other._info.needs and not lifespan.left.done()
        ]
        if dependents:
            await asyncio.wait(dependents, timeout=patience)
        await self._lifespans[bundle].leave()
        self._lifespans.pop(bundle, None)
        if bundle._pool:
            bundle._pool.shutdown(wait=False, cancel_futures=True)
