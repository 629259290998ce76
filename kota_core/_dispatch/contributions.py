"""All that one plugin has added to the gateway."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeAlias

from attrs import Factory, define

from kota_core._api.entries import Entry
from kota_core._api.gateway import Audience
from kota_core._api.hooks import Hook
from kota_core._api.hookspecs import ADDED, AUTHENTICATORS, FILTERS, RULES
from kota_core._api.plugins import PluginInfo
from kota_core._config.watch import Watch
from kota_core._typed.workers import Workers

OpenContext: TypeAlias = Callable[[], AbstractAsyncContextManager[object]]


@define(eq=False)
class Contributions:
    """Its `Bundle` checks each item and adds it here. The registry reads it while the plugin is active."""

    info: PluginInfo
    workers: Workers = Factory(lambda self: Workers(self.info.key), takes_self=True)
    entries: list[Entry] = Factory(list)
    published: dict[str, list[Entry]] = Factory(dict)
    private: dict[Audience, dict[str, list[Entry]]] = Factory(dict)
    """For a user, a connection or the owner, the groups that nobody else has."""
    lifespans: list[OpenContext] = Factory(list)
    services: dict[Any, Any] = Factory(dict)
    instructions: list[str] = Factory(list)
    watches: list[Watch] = Factory(list)
    settings_classes: list[type] = Factory(list)
    unavailable: str | None = None
    available_to: set[str] = Factory(set)
    """The users who have its entries even while it is unavailable."""
    call_hook: Callable[[str], list[Any]] = lambda _: []
    """Calls the plugin's implementations of a hook, and gives their items."""
    items: dict[str, list[Any]] = Factory(lambda: {hook.name: [] for hook in ADDED})
    """What each hook has returned, once it has been called."""

    @property
    def own_entries(self) -> list[Entry]:
        return self.entries if self.unavailable is None else []

    @property
    def published_entries(self) -> list[Entry]:
        return [entry for group in self.published.values() for entry in group]

    def own_entries_of(self, user: Audience) -> list[Entry]:
        return self.entries if user in self.available_to else self.own_entries

    def private_entries(self, audience: Audience) -> list[Entry]:
        return [entry for group in self.private.get(audience, {}).values() for entry in group]

    @property
    def offered_entries(self) -> list[Entry]:
        return self.own_entries + self.published_entries

    def has(self, *hooks: Hook[Any]) -> bool:
        return any(self.items.get(hook.name) for hook in hooks)

    @property
    def decides_access(self) -> bool:
        return self.has(AUTHENTICATORS, RULES) or any(each.denies for each in self.items.get(FILTERS.name, ()))
