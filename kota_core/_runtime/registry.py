"""The contributions of the active plugins, and all that is derived from them."""

import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from typing import Any, TypeVar

from kota_core._base.errors import KotaError
from kota_core._model.call import Interceptor
from kota_core._model.contributions import Contributions
from kota_core._model.entries import Entry
from kota_core._model.filters import View
from kota_core._model.hooks import Hook
from kota_core._model.hookspecs import CORE_HOOKS, HOOKSPECS
from kota_core._model.routes import Authenticator, Route
from kota_core._model.shapes import check_shape
from kota_core._model.sources import Source
from kota_core._model.users import current_user
from kota_core._runtime.catalog import Catalog, list_changes
from kota_core._runtime.clients import Audience, Clients
from kota_core._runtime.sources import ContainedSource

log = logging.getLogger("kota")
T = TypeVar("T")

_DERIVED = (
    "_catalogs",
    "_common_catalog",
    "interceptors",
    "sources",
    "servers",
    "views",
    "authenticators",
    "routes",
    "services",
    "hooks",
)


class Registry:
    """What it derives is built when next needed, so that many changes in a row cost one rebuild."""

    def __init__(self, clients: Clients, warn: Callable[[str], None]) -> None:
        self.active: dict[str, Contributions] = {}
        self.on_plugins_changed: Callable[[], None] = lambda: None
        self._clients = clients
        self._warn = warn

    def activate(self, plugin: Contributions) -> None:
        self.active[plugin.info.key] = plugin
        self.changed(plugin, (), plugin.offered_entries)
        self.on_plugins_changed()

    def deactivate(self, key: str) -> Contributions:
        plugin = self.active.pop(key)
        self._forget(_DERIVED)
        self._announce(plugin.offered_entries, ())
        for user in {*plugin.private, *plugin.available_to}:
            self._announce(plugin.own_entries_of(user) + plugin.private_entries(user), (), (user,))
        self.on_plugins_changed()
        return plugin

    def changed(self, plugin: Contributions, before: Iterable[Entry] = (), after: Iterable[Entry] = ()) -> None:
        """A plugin has added or replaced something. If that was entries, these are the old and the new."""
        if self.active.get(plugin.info.key) is plugin:
            self._forget(_DERIVED)
            self._announce(before, after)

    def changed_for(self, user: str | None, before: Iterable[Entry], after: Iterable[Entry]) -> None:
        """The same for entries that only this user has. It costs the others nothing."""
        self._catalogs.pop(user, None)
        self._announce(before, after, (user,))

    @property
    def catalog(self) -> Catalog:
        """That of the user for whom the running code works."""
        return self._catalogs.get(user := current_user()) or self.catalog_of(user)

    def catalog_of(self, user: str | None) -> Catalog:
        if catalog := self._catalogs.get(user):
            return catalog
        if not any(user in plugin.private or user in plugin.available_to for plugin in self.active.values()):
            return self._common_catalog if user else self._catalogs.setdefault(None, self._common_catalog)
        # A warning would show the operator a user's own names.
        return self._catalogs.setdefault(user, Catalog(self._entries(user), log.debug if user else self._warn))

    @cached_property
    def _catalogs(self) -> dict[str | None, Catalog]:
        return {}

    @cached_property
    def _common_catalog(self) -> Catalog:
        plugins = list(self.active.values())
        own = [entry for plugin in plugins for entry in plugin.own_entries]
        return Catalog(own + [entry for plugin in plugins for entry in plugin.published_entries], self._warn)

    def _entries(self, user: str | None) -> list[Entry]:
        plugins = list(self.active.values())
        return [
            *(entry for plugin in plugins for entry in plugin.own_entries_of(user)),
            *(entry for plugin in plugins for entry in plugin.published_entries),
            *(entry for plugin in plugins for entry in plugin.private_entries(user)),
        ]

    @cached_property
    def interceptors(self) -> list[tuple[int, Interceptor]]:
        """With their orders, the outermost first."""
        return sorted((pair for plugin in self.active.values() for pair in plugin.interceptors), key=lambda p: p[0])

    @cached_property
    def sources(self) -> list[Source]:
        return [ContainedSource(key, source) for key, plugin in self.active.items() for source in plugin.sources]

    @cached_property
    def servers(self) -> dict[str, Sequence[str]]:
        return {name: prefixes for source in self.sources for name, prefixes in source.servers().items()}

    @cached_property
    def views(self) -> dict[str, View]:
        return {name: view for plugin in self.active.values() for name, view in plugin.views.items()}

    @cached_property
    def authenticators(self) -> list[Authenticator]:
        return [each for plugin in self.active.values() for each in plugin.authenticators]

    @cached_property
    def routes(self) -> list[Route]:
        return [route for plugin in self.active.values() for route in plugin.routes]

    @cached_property
    def services(self) -> dict[Any, Any]:
        """Of two for one type, the first."""
        return {kind: each for plugin in [*self.active.values()][::-1] for kind, each in plugin.services.items()}

    @cached_property
    def hooks(self) -> dict[str, Hook[Any]]:
        """Every hook that has a spec, by name."""
        declared = [hook for plugin in self.active.values() for hook in plugin.items.get(HOOKSPECS.name, ())]
        return {hook.name: hook for hook in declared} | CORE_HOOKS

    def collect(self, hook: Hook[T] | str, without: Collection[str] = ()) -> list[T]:
        plugins = [plugin for key, plugin in list(self.active.items()) if key not in without]
        return [item for plugin in plugins for item in self.items_of(plugin, hook)]

    def items_of(self, plugin: Contributions, hook: Hook[T] | str) -> list[T]:
        """What one plugin returns from a hook. If that fails, or an item has the wrong type, it gives nothing."""
        name = hook if isinstance(hook, str) else hook.name
        if name not in plugin.items:
            try:
                plugin.items[name] = checked_items(plugin, name, self.hooks.get(name) if hook is name else hook)
            except Exception as error:
                plugin.items[name] = []
                self._warn(
                    f"The hook {name} of the plugin {plugin.info.key} failed, and was skipped: {cause_of(error)}"
                )
        return plugin.items[name]

    def may_work_for_users(self, plugin: Contributions) -> bool:
        """Whether it is answering a user, or a plugin that runs the items of one of its hooks is."""
        return bool(plugin.workers.for_users) or any(
            plugin.items.get(hook.name)
            for host in list(self.active.values())
            if host.workers.for_users
            for hook in host.items.get(HOOKSPECS.name, ())
        )

    def _forget(self, names: Iterable[str]) -> None:
        for name in names:
            vars(self).pop(name, None)

    def _announce(self, before: Iterable[Entry], after: Iterable[Entry], users: Audience = None) -> None:
        if self._clients.listeners:
            before, after = list(before), list(after)
            sources = {entry.source for entry in before + after}
            for method in list_changes(before, after):
                self._clients.notify(method, sources=sources, users=users)


def checked_items(plugin: Contributions, name: str, spec: object) -> list[Any]:
    items = plugin.call_hook(name)
    for position, item in enumerate(items if isinstance(spec, Hook) else ()):
        check_shape(item, getattr(spec, "item", Any), f"{name}, item {position + 1}")
    return items


def cause_of(error: BaseException) -> str:
    return str(error) if isinstance(error, KotaError) else f"{type(error).__name__}: {error}"
