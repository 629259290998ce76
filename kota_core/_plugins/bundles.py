"""`gateway.bundles`: the state of each plugin, and the changes that tools and commands make to the context."""

import copy
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from kota_core._base.errors import ConfigError, KotaError, did_you_mean
from kota_core._base.json import JSON
from kota_core._config.context import LIST_KEYS, SWITCH_KEYS
from kota_core._config.settings import GatewaySettings
from kota_core._model.hookspecs import FILTERS
from kota_core._model.plugins import PluginInfo
from kota_core._plugins.discovery import with_needs
from kota_core._plugins.loader import Loader
from kota_core._plugins.rules import Rules, as_key
from kota_core._plugins.switchboard import Switchboard
from kota_core._runtime.registry import Registry, cause_of, checked_items

_MOST_NAMES, _LONGEST_NAME = 500, 200


def _lists_of(holder: JSON) -> JSON:
    return {key: list(holder.get(key) or []) for key in (*LIST_KEYS, *filter(holder.get, SWITCH_KEYS))}


def _preset(document: JSON, name: str) -> JSON:
    if name not in (presets := document.get("presets") or {}):
        known = f"The presets are: {', '.join(presets)}." if presets else "Make one with `kota context save`."
        raise KotaError(f"There is no preset named {name[:80]}.{did_you_mean(name, presets)} {known}")
    return dict(presets[name])


class Bundles:
    """Lists and switches bundles. Its results have the shapes of the toolkit's tools."""

    def __init__(self, home: Path, board: Switchboard, rules: Rules, registry: Registry, loader: Loader) -> None:
        self.installed: Mapping[str, PluginInfo] = board.installed
        """Every plugin that was found, by key."""
        self._home = home
        self._board = board
        self._rules = rules
        self._registry = registry
        self._loader = loader
        self._check: Callable[[JSON, JSON], object] = lambda _before, _after: None

    def checked_by(self, check: Callable[[JSON, JSON], object]) -> "Bundles":
        """The same, but `check(before, after)` sees the lists of each change first, on a thread, and may raise."""
        checked = copy.copy(self)
        vars(checked)["_check"] = check
        return checked

    def intercepting(self, before: JSON, after: JSON) -> list[str]:
        """The running plugins that intercept or deny calls, and that this change of the lists would switch off."""
        going = set(self._board.disabled_by(after)) - set(self._board.disabled_by(before))
        return [
            key
            for key, plugin in list(self._registry.active.items())
            if key not in self._rules.protected and going.intersection(with_needs([key], self.installed))
            if plugin.interceptors or plugin.authenticators or any(each.denies for each in plugin.items[FILTERS.name])
        ]

    def describe(self) -> JSON:
        """Every installed bundle and its state."""
        return {"bundles": [self._describe(plugin) for plugin in self.installed.values()]}

    def examine(self, key: str) -> JSON:
        """For checking a plugin: its `tools`, even while it withholds them, and the `mistakes` in its hooks.

        It calls each of the plugin's hooks that has a spec.
        """
        self._check_installed(key)
        self._board.load()
        mistakes = [f"It {each.text}" for each in self._loader.mistakes(key, is_guard=key in self._rules.guards)]
        if (plugin := self._registry.active.get(key)) is None:
            return {"tools": [], "mistakes": mistakes}
        for name, spec in self._registry.hooks.items():
            try:
                if name not in plugin.items:
                    plugin.items[name] = checked_items(plugin, name, spec)
            except Exception as error:
                mistakes.append(f"Its hook {name} fails: {cause_of(error)}")
        tools = [entry.definition for entry in plugin.entries + plugin.published_entries if entry.kind == "tool"]
        return {"tools": tools, "mistakes": mistakes}

    def settings_classes(self) -> Mapping[str, tuple[type, ...]]:
        """The attrs classes that settings are read into: by bundle key, and under "" those of the top level."""
        of_bundles = {key: tuple(bundle.settings_classes) for key, bundle in self._registry.active.items()}
        return {"": (GatewaySettings,), **of_bundles}

    async def get_context(self) -> JSON:
        """The stored context. If it is broken, the one in use, and an `error`."""
        problem = {}
        try:
            await self.refresh()
        except ConfigError as error:
            problem = {"error": str(error)}
        exists = self._board.document is not None or bool(problem)
        presets = {"presets": list(saved)} if (saved := (self._board.document or {}).get("presets")) else {}
        return {**self._context(), "config_path": self._board.store.location, "exists": exists, **presets, **problem}

    async def set_context(
        self, active_contexts: Iterable[str] | None = None, disabled_bundles: Iterable[str] | None = None
    ) -> JSON:
        """Replace the lists that are given."""
        given = zip(LIST_KEYS, (active_contexts, disabled_bundles), strict=True)
        lists = {key: list(dict.fromkeys(items)) for key, items in given if items is not None}
        for key, names in lists.items():
            if len(names) > _MOST_NAMES or any(len(name) > _LONGEST_NAME for name in names):
                raise KotaError(f"{key}: at most {_MOST_NAMES} names, of up to {_LONGEST_NAME} characters each.")
        for key in lists.get("disabled_bundles", ()):
            self._check_can_disable(as_key(key))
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
            raise KotaError(f"{key} is in locked_bundles in {self._home / 'kota.toml'}, so it stays off.")
        already = key in self._registry.active
        for failed in [other for other in self._loader.errors if key in with_needs([other], self.installed)]:
            del self._loader.errors[failed]

        def remove(document: JSON) -> None:
            document["disabled_bundles"] = [
                other for other in document.get("disabled_bundles") or [] if key not in self._board.keys_meant(other)
            ]

        if persist:
            await self._change(remove, [key])
        else:
            await self._board.enable_for_now(key)
        if key in self._loader.errors:
            raise KotaError(self._loader.errors[key])
        bundle = self._registry.active.get(key)
        message = f"Bundle '{key}' is enabled{' until the gateway stops' * (key in self._board.enabled_for_now)}."
        if bundle is None:
            message = f"Bundle '{key}' is enabled, but cannot run yet."
        elif bundle.unavailable:
            message += f" It has no tools yet: {bundle.unavailable}"
        tools = [entry.name for entry in bundle.offered_entries if entry.kind == "tool"] if bundle else []
        return self._outcome(
            message, bundle=key, enabled=True, alreadyEnabled=already, registeredTools=tools, persisted=persist
        )

    async def switch(self, change: Callable[[JSON], object]) -> JSON:
        """Let `change` edit the lists `disabled_bundles`, `disabled_servers` and `disabled_tools` in one step."""

        def edit(document: JSON) -> None:
            lists = {key: list(document.get(key) or []) for key in ("disabled_bundles", *SWITCH_KEYS)}
            before = {as_key(key) for key in lists["disabled_bundles"]}
            change(lists)
            after = {as_key(key) for key in lists["disabled_bundles"]}
            for key in after - before:
                self._check_can_disable(key)
            document.update({key: list(dict.fromkeys(names)) for key, names in lists.items()})

        await self._change(edit, self.installed)
        return self._outcome("Context updated.", **self._context())

    async def delete_preset(self, name: str) -> JSON:
        """Forget a preset. An endpoint that names it then offers nothing."""

        def delete(document: JSON) -> None:
            _preset(document, name)
            del document["presets"][name]

        await self._change(delete, ())
        return self._outcome(f"Preset '{name}' deleted.", preset=name)

    async def save_preset(self, name: str) -> JSON:
        """Store the current lists under a name."""
        if not name.strip() or name.startswith(("_comment", "//")) or len(name) > _LONGEST_NAME:
            raise KotaError(f"A preset needs a name, such as work, of up to {_LONGEST_NAME} characters.")

        def save(document: JSON) -> None:
            preset = _lists_of(document)
            document["presets"] = {**(document.get("presets") or {}), name: preset}

        await self._change(save, ())
        return self._outcome(f"Preset '{name}' saved.", preset=name, **self._context())

    async def use_preset(self, name: str) -> JSON:
        """Make a preset's lists the current ones."""

        def use(document: JSON) -> None:
            document.update(dict.fromkeys(SWITCH_KEYS) | _lists_of(_preset(document, name)))

        await self._change(use, self.installed)
        return self._outcome(f"Preset '{name}' is in use.", preset=name, **self._context())

    async def refresh(self) -> None:
        """Read the context again, and apply it."""
        await self._board.refresh()

    async def _change(self, change: Callable[[JSON], object], overrules: Iterable[str]) -> None:
        def checked(document: JSON) -> None:
            before = {**_lists_of(document), "updated": document.get("updated")}
            change(document)
            self._check(before, _lists_of(document))

        await self._board.change(checked, overrules)

    def _describe(self, plugin: PluginInfo) -> JSON:
        key, bundle = plugin.key, self._registry.active.get(plugin.key)
        blockers = self._board.blockers(key)
        notes = {
            "locked": key in self._rules.locked,
            "needsDisabled": [need for need in blockers if need != key],
            "error": self._loader.errors.get(key),
            "unavailable": bundle and bundle.unavailable,
        }
        return {
            "key": key,
            "description": plugin.description,
            "enabled": bundle is not None,
            "autoEnabled": not self._board.is_off(key) and key not in self._board.enabled_for_now,
            "tags": list(plugin.tags),
            **{name: note for name, note in notes.items() if note},
        }

    def _context(self) -> JSON:
        document = self._board.document or {}
        return {**_lists_of(document), "updated": document.get("updated")}

    def _outcome(self, message: str, **fields: object) -> JSON:
        warnings = {"warnings": found} if (found := self._board.warnings()) else {}
        return {"success": True, "persisted": True, **fields, "restart_required": False, "message": message, **warnings}

    def _check_installed(self, key: str) -> None:
        if key not in self.installed:
            hint = did_you_mean(key, self.installed) or f" The bundles are: {', '.join(self.installed) or 'none'}."
            raise KotaError(f"No bundle named {key[:80]} is installed.{hint}")

    def _check_can_disable(self, key: str) -> None:
        if key in self._rules.protected:
            raise KotaError(f"{key} cannot be disabled, because {self._rules.protected[key]}.")
