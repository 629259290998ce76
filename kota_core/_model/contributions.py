"""All that one plugin has added to the gateway."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeAlias

from attrs import Factory, define

from kota_core._config.watch import Watch
from kota_core._model.call import Interceptor
from kota_core._model.entries import Entry
from kota_core._model.filters import View
from kota_core._model.plugins import PluginInfo
from kota_core._model.routes import Authenticator, Route
from kota_core._model.sources import Source
from kota_core._model.workers import Workers

OpenContext: TypeAlias = Callable[[], AbstractAsyncContextManager[object]]


@define(eq=False)
class Contributions:
    """Its `Bundle` checks each item and adds it here. The registry reads it while the plugin is active."""

    info: PluginInfo
    workers: Workers = Factory(lambda self: Workers(self.info.key), takes_self=True)
    entries: list[Entry] = Factory(list)
    published: dict[str, list[Entry]] = Factory(dict)
    private: dict[str | None, dict[str, list[Entry]]] = Factory(dict)
    """For a user, or for None, the groups that nobody else has."""
    routes: list[Route] = Factory(list)
    interceptors: list[tuple[int, Interceptor]] = Factory(list)
    lifespans: list[OpenContext] = Factory(list)
    services: dict[Any, Any] = Factory(dict)
    sources: list[Source] = Factory(list)
    views: dict[str, View] = Factory(dict)
    authenticators: list[Authenticator] = Factory(list)
    instructions: list[str] = Factory(list)
    watches: list[Watch] = Factory(list)
    settings_classes: list[type] = Factory(list)
    unavailable: str | None = None
    available_to: set[str] = Factory(set)
    """The users who have its entries even while it is unavailable."""
    call_hook: Callable[[str], list[Any]] = lambda _: []
    """Calls the plugin's implementations of a hook, and gives their items."""
    items: dict[str, list[Any]] = Factory(dict)
    """What each hook has returned, once it has been called."""

    @property
    def own_entries(self) -> list[Entry]:
        return self.entries if self.unavailable is None else []

    @property
    def published_entries(self) -> list[Entry]:
        return [entry for group in self.published.values() for entry in group]

    def own_entries_of(self, user: str | None) -> list[Entry]:
        return self.entries if user in self.available_to else self.own_entries

    def private_entries(self, user: str | None) -> list[Entry]:
        return [entry for group in self.private.get(user, {}).values() for entry in group]

    @property
    def offered_entries(self) -> list[Entry]:
        return self.own_entries + self.published_entries
