"""Which bundles are on: the context, the locks and the guards, and the changes that tools and commands make."""

import asyncio
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

from attrs import frozen

from kota_core._config.context import LIST_KEYS, ContextFile, ContextStore, stamp
from kota_core._errors import ConfigError, KotaError, StartupError, did_you_mean
from kota_core._json import JSON
from kota_core._plugins.discovery import PluginInfo, with_needs

if TYPE_CHECKING:
    from kota_core._gateway import Gateway


@frozen
class _Rules:
    """What the context cannot change."""

    locked: frozenset[str]
    guards: frozenset[str]
    protected: Mapping[str, str]
    """Keys that cannot be disabled, with the reason."""


def _as_key(typed: str) -> str:
    """Keys are plain lower case, so " Gmail" can mean only one thing."""
    return unicodedata.normalize("NFKC", typed).strip().lower()


def _rules(plugins: Mapping[str, PluginInfo], locked: Iterable[str], guards: Iterable[str]) -> _Rules:
    off = frozenset(key for key in locked if not (key in plugins and plugins[key].required))
    all_guards = frozenset(guards) | {key for key, plugin in plugins.items() if plugin.guard and key not in off}
    roots = {key: "it is required" for key, plugin in plugins.items() if plugin.required}
    roots |= dict.fromkeys(sorted(all_guards), "it is a guard")
    needed = {need: f"{root} needs it" for root in roots for need in with_needs([root], plugins)}
    return _Rules(off, all_guards, needed | roots)


class Bundles:
    """Lists and switches bundles. It is `gateway.bundles`; its results have the shapes of the toolkit's tools."""

    def __init__(self, gateway: "Gateway", installed: Mapping[str, PluginInfo]) -> None:
        self.installed = installed
        """Every plugin that was found, by key."""
        self._gateway = gateway
        self._loader = gateway._loader
        marked = [mark.name for mark in gateway.home.glob("guards/[a-z]*")]
        self._named_guards = {*gateway._options.guards, *marked}
        # A guard with settings is configured, even if it is locked.
        configured = {key for key in gateway._settings.tables() if key in installed and installed[key].guard}
        self._rules = _rules(installed, map(_as_key, gateway._options.locked_bundles), self._named_guards | configured)
        self._file = ContextFile(gateway.home / "context.json")
        self._document: JSON | None = None
        self._enabled_for_now: set[str] = set()
        self._changing = asyncio.Lock()

    def describe(self) -> JSON:
        """Every installed bundle and its state."""
        return {"bundles": [self._describe(plugin) for plugin in self.installed.values()]}

    def settings_classes(self) -> Mapping[str, tuple[type, ...]]:
        """The attrs classes that settings are read into: by bundle key, and under "" those of the top level."""
        of_bundles = {key: tuple(bundle._settings_classes) for key, bundle in self._loader.active.items()}
        return {"": (type(self._gateway._options),), **of_bundles}

    async def get_context(self) -> JSON:
        """The stored context. If it is broken, the one in use, and an `error`."""
        problem = {}
        try:
            await self.refresh()
        except ConfigError as error:
            problem = {"error": str(error)}
        exists = self._document is not None or bool(problem)
        presets = {"presets": list(saved)} if (saved := (self._document or {}).get("presets")) else {}
        return {**self._context(), "config_path": self._store.location, "exists": exists, **presets, **problem}

    async def set_context(
        self, active_contexts: Iterable[str] | None = None, disabled_bundles: Iterable[str] | None = None
    ) -> JSON:
        """Replace the lists that are given."""
        given = zip(LIST_KEYS, (active_contexts, disabled_bundles), strict=True)
        lists = {key: list(dict.fromkeys(items)) for key, items in given if items is not None}
        for key in lists.get("disabled_bundles", ()):
            self._check_can_disable(_as_key(key))
        await self._change(lambda document: document.update(lists), () if disabled_bundles is None else self.installed)
        return self._outcome("Context updated.", **self._context())

    async def disable(self, key: str) -> JSON:
        """Switch a bundle off, and store that."""
        self._check_installed(key)
        self._check_can_disable(key)

        def add(document: JSON) -> None:
            if key not in (disabled := document.get("disabled_bundles") or []):
                document["disabled_bundles"] = [*disabled, key]

        await self._change(add, [key])
        return self._outcome(f"Bundle '{key}' is disabled.", bundle=key, disabled=True)

    async def enable(self, key: str, *, persist: bool = True) -> JSON:
        """Switch a bundle on: for good, or until this gateway stops."""
        self._check_installed(key)
        if key in self._rules.locked:
            raise KotaError(f"{key} is in locked_bundles in {self._gateway.home / 'kota.toml'}, so it stays off.")
        already = key in self._loader.active
        for failed in [other for other in self._loader.errors if key in with_needs([other], self.installed)]:
            del self._loader.errors[failed]

        def remove(document: JSON) -> None:
            document["disabled_bundles"] = [
                other for other in document.get("disabled_bundles") or [] if _as_key(other) != key
            ]

        if persist:
            await self._change(remove, [key])
        else:
            async with self._changing:
                self._enabled_for_now |= {key} & set(self._disabled())
                await self._apply()
        if key in self._loader.errors:
            raise KotaError(self._loader.errors[key])
        bundle = self._loader.active.get(key)
        message = f"Bundle '{key}' is enabled{' until the gateway stops' if key in self._enabled_for_now else ''}."
        if bundle is None:
            message = f"Bundle '{key}' is enabled, but cannot run yet."
        elif bundle._unavailable:
            message += f" It has no tools yet: {bundle._unavailable}"
        tools = [entry.name for entry in bundle._all_entries() if entry.kind == "tool"] if bundle else []
        return self._outcome(
            message, bundle=key, enabled=True, alreadyEnabled=already, registeredTools=tools, persisted=persist
        )

    async def save_preset(self, name: str) -> JSON:
        """Store the current lists under a name."""
        if not name.strip() or name.startswith(("_comment", "//")):
            raise KotaError("A preset needs a name, such as work.")

        def save(document: JSON) -> None:
            preset = {key: list(document.get(key) or []) for key in LIST_KEYS}
            document["presets"] = {**(document.get("presets") or {}), name: preset}

        await self._change(save, ())
        return self._outcome(f"Preset '{name}' saved.", preset=name, **self._context())

    async def use_preset(self, name: str) -> JSON:
        """Make a preset's lists the current ones."""

        def use(document: JSON) -> None:
            if name not in (presets := document.get("presets") or {}):
                known = f"The presets are: {', '.join(presets)}." if presets else "Make one with `kota context save`."
                raise KotaError(f"There is no preset named {name}.{did_you_mean(name, presets)} {known}")
            document.update({key: list(presets[name].get(key) or []) for key in LIST_KEYS})

        await self._change(use, self.installed)
        return self._outcome(f"Preset '{name}' is in use.", preset=name, **self._context())

    async def refresh(self) -> None:
        """Read the context again, and apply it."""
        async with self._changing:
            self._document = await asyncio.to_thread(self._store.read)
            self._enabled_for_now &= set(self._disabled())
            await self._apply()

    @property
    def _store(self) -> ContextStore:
        return self._gateway.find_service(ContextStore) or self._file

    def _load_protected(self) -> None:
        """What cannot be disabled loads first, because it may supply the store that the context comes from."""
        for key in self._wanted():
            if key in self._rules.protected and key not in self._loader.active:
                self._loader.load(self.installed[key])

    def _load(self) -> None:
        self._load_protected()
        try:
            self._document = self._store.read()
        except ConfigError as error:
            self._gateway.warn(f"{error} Until then, every bundle is enabled.")
        for key in self._wanted():
            if key not in self._rules.protected:
                self._loader.load(self.installed[key])
        self._warn()

    def _check_guards(self) -> None:
        for key in sorted(self._rules.guards - self._loader.active.keys()):
            home = self._gateway.home
            mark = home / "guards" / key
            retire = (
                f"delete {mark}"
                if mark.exists()
                else f"take its table, or its name under guards, out of {home / 'kota.toml'}"
            )
            absent = f"The guard {key} is locked or not installed. Install it, or to do without it, {retire}."
            raise StartupError(f"{self._loader.errors.get(key, absent)} KOTA does not start without its guards.")

    async def _change(self, change: Callable[[JSON], object], overrules: Iterable[str]) -> None:
        def change_and_stamp(document: JSON) -> None:
            change(document)
            stamp(document)

        async with self._changing:
            self._document = await asyncio.to_thread(self._store.update, change_and_stamp)
            self._enabled_for_now.difference_update(overrules)
            await self._apply()

    async def _apply(self) -> None:
        if not self._gateway._loaded:
            return
        wanted = self._wanted()
        for key in [key for key in reversed(self._loader.active) if key not in wanted]:
            self._loader.unload(key)
        for key in self._loader.errors.keys() - set(wanted):
            del self._loader.errors[key]
        for key in wanted:
            if key in self._loader.active or key in self._loader.errors:
                continue
            if self._gateway._started:
                await self._loader.load_live(self.installed[key])
            else:
                self._loader.load(self.installed[key])
        self._warn()

    def _disabled(self) -> list[str]:
        return [_as_key(typed) for typed in (self._document or {}).get("disabled_bundles") or []]

    def _is_off(self, key: str) -> bool:
        by_context = key in self._disabled() and key not in self._rules.protected and key not in self._enabled_for_now
        return by_context or key in self._rules.locked

    def _blockers(self, key: str) -> list[str]:
        return [need for need in with_needs([key], self.installed) if self._is_off(need)]

    def _wanted(self) -> list[str]:
        return [key for key in with_needs(self.installed, self.installed) if not self._blockers(key)]

    def _warnings(self) -> list[str]:
        place, warnings = f"{self._store.location}: disabled_bundles", []
        for key in self._disabled():
            if key not in self.installed:
                hint = did_you_mean(key, self.installed)
                warnings.append(f"{place}: no bundle named {key} is installed; the entry is kept.{hint}")
            elif key in self._rules.protected:
                warnings.append(f"{place}: {key} stays on, because {self._rules.protected[key]}.")
        for key in self.installed:
            if not self._is_off(key) and (blockers := " and ".join(self._blockers(key))):
                warnings.append(f"{key} needs {blockers}, which is disabled, so it is off too. Enable {blockers}.")
        return warnings

    def _warn(self) -> None:
        for warning in self._warnings():
            self._gateway.warn(warning)
        for table in self._gateway._settings.tables() - self.installed.keys():
            hint = did_you_mean(table, self.installed)
            self._gateway.warn(f"{self._gateway.home / 'kota.toml'}: [{table}]: no such plugin is installed.{hint}")
        for key in self._rules.locked - self.installed.keys():
            hint = did_you_mean(key, self.installed)
            self._gateway.warn(f"{self._gateway.home / 'kota.toml'}: locked_bundles: {key} is not installed.{hint}")

    def _describe(self, plugin: PluginInfo) -> JSON:
        key, bundle = plugin.key, self._loader.active.get(plugin.key)
        blockers = self._blockers(key)
        notes = {
            "locked": key in self._rules.locked,
            "needsDisabled": [need for need in blockers if need != key],
            "error": self._loader.errors.get(key),
            "unavailable": bundle and bundle._unavailable,
        }
        return {
            "key": key,
            "description": plugin.description,
            "enabled": bundle is not None,
            "autoEnabled": not self._is_off(key) and key not in self._enabled_for_now,
            "tags": list(plugin.tags),
            **{name: note for name, note in notes.items() if note},
        }

    def _context(self) -> JSON:
        document = self._document or {}
        return {**{key: document.get(key) or [] for key in LIST_KEYS}, "updated": document.get("updated")}

    def _outcome(self, message: str, **fields: object) -> JSON:
        warnings = {"warnings": found} if (found := self._warnings()) else {}
        return {"success": True, "persisted": True, **fields, "restart_required": False, "message": message, **warnings}

    def _check_installed(self, key: str) -> None:
        if key not in self.installed:
            hint = did_you_mean(key, self.installed) or f" The bundles are: {', '.join(self.installed) or 'none'}."
            raise KotaError(f"No bundle named {key[:80]} is installed.{hint}")

    def _check_can_disable(self, key: str) -> None:
        if key in self._rules.protected:
            raise KotaError(f"{key} cannot be disabled, because {self._rules.protected[key]}.")
