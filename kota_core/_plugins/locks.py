"""What the context cannot change: the locks and the guards."""

import unicodedata
from collections.abc import Collection, Mapping
from pathlib import Path

from kota_core._api.plugins import PluginInfo
from kota_core._api.process import GatewaySettings
from kota_core._base.slips import is_slip
from kota_core._plugins.discovery import successor_of, with_needs


def as_key(typed: str) -> str:
    """Keys are plain lower case, so " Gmail" can mean only one thing."""
    return unicodedata.normalize("NFKC", typed).strip().lower()


def keys_meant(typed: str, plugins: Mapping[str, PluginInfo]) -> list[str]:
    """For a list that forbids: the key itself, and if no plugin has that, each that it nearly spells but a guard's."""
    if successor_of(key := as_key(typed), plugins) in plugins:
        return [key]
    return [key, *(each for each, plugin in plugins.items() if not plugin.guard and is_slip(key, each))]


class Locks:
    def __init__(
        self, home: Path, plugins: Mapping[str, PluginInfo], options: GatewaySettings, tables: Collection[str]
    ) -> None:
        named = (*options.guards, *(mark.name for mark in home.glob("guards/[a-z]*")))
        self.named_guards = {successor_of(key, plugins) for key in named}
        """Those that the home says are in use."""
        locked = (key for typed in options.locked_bundles for key in keys_meant(typed, plugins))
        self.locked = frozenset(key for key in locked if not (key in plugins and plugins[key].required))
        # A guard with settings is configured, even if it is locked.
        own = {key for key, plugin in plugins.items() if plugin.guard and (key not in self.locked or key in tables)}
        self.guards = frozenset(self.named_guards | own)
        roots = {key: "it is required" for key, plugin in plugins.items() if plugin.required}
        roots |= dict.fromkeys(sorted(self.guards), "it is a guard")
        self.protected = {need: f"{root} needs it" for root in roots for need in with_needs([root], plugins)} | roots
        """Keys that cannot be disabled, with the reason."""
