"""Keeps the loaded plugins in step with the context, within the rules."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial
from pathlib import Path

from kota_core._api.access import Rule
from kota_core._api.plugins import PluginInfo
from kota_core._base.errors import ConfigError, StartupError, did_you_mean
from kota_core._base.json import JSON
from kota_core._config.context import SWITCH_KEYS, ContextFile, ContextStore, stamp
from kota_core._dispatch.background import Background
from kota_core._dispatch.contributions import Contributions
from kota_core._dispatch.filter_set import FilterSet
from kota_core._dispatch.gate import Gate
from kota_core._dispatch.registry import Registry
from kota_core._dispatch.switches import Switches
from kota_core._plugins.discovery import successor_of, with_needs
from kota_core._plugins.loader import Loader
from kota_core._plugins.loans import Loans, SwitchesWithLoans
from kota_core._plugins.locks import Locks, keys_meant


class Switchboard:
    def __init__(
        self,
        home: Path,
        installed: Mapping[str, PluginInfo],
        locks: Locks,
        registry: Registry,
        loader: Loader,
        filters: FilterSet,
        gate: Gate,
        background: Background,
        warn: Callable[[str], None],
    ) -> None:
        self.installed = installed
        self.document: JSON | None = None
        """The context in use."""
        self.loans = Loans(installed, lambda: background.spawn(self._unload_returned()))
        self.keys_meant = lru_cache(1024)(partial(keys_meant, plugins=installed))
        self._home = home
        self._locks = locks
        self._registry = registry
        self._loader = loader
        self._filters = filters
        self._gate = gate
        self._warn = warn
        self._file = ContextFile(home / "context.json")
        self._changing = asyncio.Lock()
        self._loaded = self._started = False
        self._switched: list[object] = [None] * (len(SWITCH_KEYS) + 2)

    @property
    def store(self) -> ContextStore:
        return self._registry.services.get(ContextStore) or self._file

    def load_required(self) -> None:
        """They have the commands that decide what else is loaded."""
        self._load_once(with_needs([key for key, each in self.installed.items() if each.required], self.installed))

    def load_protected(self) -> None:
        """What cannot be disabled loads first, because it may supply the store that the context comes from."""
        self._load_once(key for key in self._wanted() if key in self._locks.protected)

    def _load_once(self, keys: Iterable[str]) -> None:
        for key in keys:
            if key not in self._registry.active and key not in self._loader.errors and key not in self._locks.locked:
                self._loader.load(self.installed[key])

    def load(self) -> None:
        """Import and register every plugin that is on, unless that has been done."""
        if self._loaded:
            return
        self.load_protected()
        try:
            self.document = self.store.read()
        except ConfigError as error:
            self.document = {**self._file.last_good, "disabled_bundles": []} if self.store is self._file else None
            self._warn(f"{error} Until then, every bundle is enabled, and servers and tools stay as they last were.")
        for key in self._wanted():
            if key not in self._locks.protected:
                self._loader.load(self.installed[key])
        self._loaded = True
        self._switch()
        self._review()

    async def start(self) -> None:
        try:
            async with self._changing:  # a change waits until every plugin has started
                await self._loader.start_all()
                self._started = True
            self.check_guards()
        except BaseException:
            await self.stop()
            raise

    async def stop(self) -> None:
        self._started = False
        await self._loader.stop_all()

    def check_guards(self) -> None:
        for key in sorted(self._locks.guards - self._registry.active.keys()):
            mark, settings = self._home / "guards" / key, self._home / "kota.toml"
            retire = (
                f"delete {mark}" if mark.exists() else f"take its table, or its name under guards, out of {settings}"
            )
            absent = f"The guard {key} is locked or not installed. Install it, or to do without it, {retire}."
            causes = (
                self._loader.errors[each] for each in with_needs([key], self.installed) if each in self._loader.errors
            )
            raise StartupError(f"{next(causes, absent)} KOTA does not start without its guards.")

    async def refresh(self) -> None:
        async with self._changing:
            self.document = await asyncio.to_thread(self.store.read)
            self.loans.end(self.loans.borrowers.keys() - self._disabled())
            await self._apply()

    async def change(self, change: Callable[[JSON], object], overrules: Iterable[str]) -> None:
        """Edit the stored context, and apply it. The keys in `overrules` are no longer enabled just for now."""

        def change_and_stamp(document: JSON) -> None:
            change(document)
            stamp(document)

        async with self._changing:
            self.document = await asyncio.to_thread(self.store.update, change_and_stamp)
            self.loans.end(overrules)
            await self._apply()

    async def enable_for_now(self, key: str) -> None:
        async with self._changing:
            if key in self._disabled():
                self.loans.lend(key)
            await self._apply()

    async def _unload_returned(self) -> None:
        async with self._changing:
            if self._started:
                self.loans.end([key for key, borrowers in self.loans.borrowers.items() if not borrowers])
                await self._apply()

    def running_here(self, key: str) -> Contributions | None:
        """The plugin, unless it is off for the current connection."""
        return None if key in self.loans.only_for_others() else self._registry.active.get(key)

    def disabled_by(self, lists: JSON) -> list[str]:
        return [key for typed in lists.get("disabled_bundles") or () for key in self.keys_meant(typed)]

    def is_off(self, key: str) -> bool:
        by_context = key in self._disabled() and key not in self._locks.protected and key not in self.loans.borrowers
        return by_context or key in self._locks.locked

    def blockers(self, key: str) -> list[str]:
        return [need for need in with_needs([key], self.installed) if self.is_off(need)]

    def withheld(self, name: str) -> list[Rule]:
        """Why no tool of this name is in the catalog, if it could be a bundle's. One that is off was never imported."""
        key = max((key for key in self.installed if name.startswith(f"{key}_")), key=len, default="")
        if (plugin := self._registry.active.get(key)) is not None:
            return [Rule("bundle", key, "off", says=f"not set up. {plugin.unavailable}")] if plugin.unavailable else []
        return [
            Rule("kota.toml", "locked_bundles", "deny", says=f"locked, with the bundle {each}")
            if each in self._locks.locked
            else Rule("context.json", "disabled_bundles", "off", says=f"switched off, with the bundle {each}")
            for each in self.blockers(key)
        ]

    def warnings(self) -> list[str]:
        """What the context asks for in vain."""
        place, warnings = f"{self.store.location}: disabled_bundles", []
        for key in self._disabled():
            if successor_of(key, self.installed) not in self.installed:
                warnings.append(f"{place}: no bundle named {key} is installed; the entry is kept.{self._hint(key)}")
            elif key in self._locks.protected:
                warnings.append(f"{place}: {key} stays on, because {self._locks.protected[key]}.")
        for key in self.installed:
            if not self.is_off(key) and (blockers := " and ".join(self.blockers(key))):
                warnings.append(f"{key} needs {blockers}, which is disabled, so it is off too. Enable {blockers}.")
        return warnings

    async def _apply(self) -> None:
        if not self._loaded:
            return
        self._switch()
        wanted, active, errors = self._wanted(), self._registry.active, self._loader.errors
        for key in [key for key in reversed(active) if key not in wanted]:
            self._loader.unload(key)
        for key in errors.keys() - set(wanted):
            del errors[key]
        for key in wanted:
            if key in active or key in errors:
                continue
            if self._started:
                await self._loader.load_live(self.installed[key])
            else:
                self._loader.load(self.installed[key])
        self._review()

    def _switch(self) -> None:
        def bundles_off_in(preset: JSON) -> list[str]:
            named = set(self.disabled_by(preset)) - self._locks.protected.keys()
            return (
                [key for key in self.installed if named.intersection(with_needs([key], self.installed))]
                if named
                else []
            )

        document, lent = self.document or {}, self.loans.private() or None
        if (state := [lent, *(document.get(key) for key in (*SWITCH_KEYS, "presets"))]) != self._switched:
            self._switched = state
            inputs = self._registry, self._warn, document, bundles_off_in
            self._gate.switch(SwitchesWithLoans(*inputs, self.loans) if lent else Switches(*inputs))

    def _review(self) -> None:
        """Only now are all hooks known, and so which names are near misses."""
        for key in list(self._registry.active):
            is_guard = key in self._locks.guards
            for mistake in self._loader.mistakes(key, is_guard=is_guard):
                # Unloading a guard from a running gateway would open what it guards.
                if is_guard and mistake.disarms and not self._started:
                    self._loader.reject(key, f"it {mistake.text}")
                    break
                self._warn(f"The plugin {key} {mistake.text}")
        for warning in self.warnings():
            self._warn(warning)
        for key in [key for key in self._locks.locked if successor_of(key, self.installed) not in self.installed]:
            self._warn(f"{self._home / 'kota.toml'}: locked_bundles: {key} is not installed.{self._hint(key)}")

    def _hint(self, key: str) -> str:
        is_held = len(self.keys_meant(key)) > 1
        return did_you_mean(key, self.installed) + " That is off until you correct it." * is_held

    def _disabled(self) -> list[str]:
        return self.disabled_by(self.document or {})

    def _wanted(self) -> list[str]:
        return [key for key in with_needs(self.installed, self.installed) if not self.blockers(key)]
