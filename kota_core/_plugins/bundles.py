"""`gateway.bundles`: the state of each plugin, and the changes that tools and commands make to the context."""

import copy
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from kota_core._api.hookspecs import INTERCEPTORS
from kota_core._api.plugins import Check, PluginInfo
from kota_core._api.process import GatewaySettings
from kota_core._base.errors import KotaError, did_you_mean
from kota_core._base.json import JSON
from kota_core._dispatch.registry import Registry, cause_of, checked_items
from kota_core._plugins.discovery import with_needs
from kota_core._plugins.loader import Loader
from kota_core._plugins.locks import Locks, as_key
from kota_core._plugins.switchboard import Switchboard


class Switching:
    """Implements `Bundles`. Its results have the shapes of the toolkit's tools."""

    def __init__(self, home: Path, board: Switchboard, locks: Locks, registry: Registry, loader: Loader) -> None:
        self.installed = board.installed
        self.refresh = board.refresh
        self.is_off = board.is_off
        self._home = home
        self._board = board
        self._locks = locks
        self._registry = registry
        self._loader = loader

    @property
    def context(self) -> JSON | None:
        return self._board.document

    @property
    def location(self) -> str:
        return self._board.store.location

    def intercepting(self, before: JSON, after: JSON) -> list[str]:
        going = set(self._board.disabled_by(after)) - set(self._board.disabled_by(before))
        return [
            key
            for key, plugin in list(self._registry.active.items())
            if key not in self._locks.protected and going.intersection(with_needs([key], self.installed))
            if plugin.has(INTERCEPTORS) or plugin.decides_access
        ]

    def describe(self) -> JSON:
        return {"bundles": [self._describe(plugin) for plugin in self.installed.values() if not plugin.built_in]}

    def definitions(self, key: str) -> list[JSON]:
        entries = plugin.entries + plugin.published_entries if (plugin := self._registry.active.get(key)) else []
        return [entry.definition for entry in entries if entry.kind == "tool"]

    def mistakes(self, key: str) -> list[str]:
        self._check_installed(key)
        self._board.load()
        mistakes = [f"It {each.text}" for each in self._loader.mistakes(key, is_guard=key in self._locks.guards)]
        if (plugin := self._registry.active.get(key)) is None:
            return mistakes
        for name, spec in self._registry.hooks.items():
            try:
                if name not in plugin.items:
                    plugin.items[name] = checked_items(plugin, name, spec)
            except Exception as error:
                mistakes.append(f"Its hook {name} fails: {cause_of(error)}")
        return mistakes

    def settings_classes(self) -> Mapping[str, tuple[type, ...]]:
        of_bundles = {key: tuple(bundle.settings_classes) for key, bundle in self._registry.active.items()}
        return {"": (GatewaySettings,), **of_bundles}

    async def disable(self, key: str, check: Check | None = None) -> JSON:
        self._check_installed(key)
        self.check_can_disable(key)

        def add(document: JSON) -> None:
            if key not in (disabled := document.get("disabled_bundles") or []):
                document["disabled_bundles"] = [*disabled, key]

        outcome = await self.change(add, check, overrules=[key])
        return outcome | {"bundle": key, "disabled": True, "message": f"Bundle '{key}' is disabled."}

    async def enable(self, key: str, *, persist: bool = True) -> JSON:
        self._check_installed(key)
        if key in self._locks.locked:
            raise KotaError(f"{key} is in locked_bundles in {self._home / 'kota.toml'}, so it stays off.")
        already = self._board.running_here(key) is not None
        for failed in [other for other in self._loader.errors if key in with_needs([other], self.installed)]:
            del self._loader.errors[failed]

        def remove(document: JSON) -> None:
            document["disabled_bundles"] = [
                other for other in document.get("disabled_bundles") or [] if key not in self._board.keys_meant(other)
            ]

        if persist:
            await self.change(remove, overrules=[key])
        else:
            await self._board.enable_for_now(key)
        if key in self._loader.errors:
            raise KotaError(self._loader.errors[key])
        bundle = self._board.running_here(key)
        message = f"Bundle '{key}' is enabled{' for now' * (key in self._board.loans.borrowers)}."
        if bundle is None:
            message = f"Bundle '{key}' is enabled, but cannot run yet."
        elif bundle.unavailable:
            message += f" It has no tools yet: {bundle.unavailable}"
        tools = [entry.name for entry in bundle.offered_entries if entry.kind == "tool"] if bundle else []
        facts = {"bundle": key, "enabled": True, "alreadyEnabled": already, "registeredTools": tools}
        return self._outcome() | facts | {"persisted": persist, "message": message}

    async def change(
        self, edit: Callable[[JSON], object], check: Check | None = None, *, overrules: Iterable[str] = ()
    ) -> JSON:
        def checked(document: JSON) -> None:
            before = copy.deepcopy(document)
            edit(document)
            if check:
                check(before, document)

        await self._board.change(checked, overrules)
        return self._outcome()

    def _describe(self, plugin: PluginInfo) -> JSON:
        key, bundle = plugin.key, self._board.running_here(plugin.key)
        blockers = self._board.blockers(key)
        notes = {
            "locked": key in self._locks.locked,
            "needsDisabled": [need for need in blockers if need != key],
            "error": self._loader.errors.get(key),
            "unavailable": bundle and bundle.unavailable,
        }
        return {
            "key": key,
            "description": plugin.description,
            "enabled": bundle is not None,
            "autoEnabled": not self._board.is_off(key) and key not in self._board.loans.borrowers,
            "tags": list(plugin.tags),
            **{name: note for name, note in notes.items() if note},
        }

    def _outcome(self) -> JSON:
        warnings = {"warnings": found} if (found := self._board.warnings()) else {}
        return {"success": True, "persisted": True, "restart_required": False, **warnings}

    def _check_installed(self, key: str) -> None:
        if key not in self.installed:
            hint = did_you_mean(key, self.installed) or f" The bundles are: {', '.join(self.installed) or 'none'}."
            raise KotaError(f"No bundle named {key[:80]} is installed.{hint}")

    def check_can_disable(self, key: str) -> None:
        if (key := as_key(key)) in self._locks.protected:
            raise KotaError(f"{key} cannot be disabled, because {self._locks.protected[key]}.")
