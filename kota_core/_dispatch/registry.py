"""The contributions of the active plugins, and all that is derived from them."""

import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

from kota_core._api.access import REFUSING, Judge, Rule
from kota_core._api.call import Stand
from kota_core._api.entries import Entry
from kota_core._api.gateway import Audience
from kota_core._api.hooks import Hook
from kota_core._api.hookspecs import CORE_HOOKS, HOOKSPECS, INTERCEPTORS, RULES, SOURCES
from kota_core._api.sessions import Connection, current_connection
from kota_core._api.sources import Source
from kota_core._api.users import current_user
from kota_core._base.errors import KotaError
from kota_core._base.json import JSON
from kota_core._dispatch.catalog import Catalog, list_changes
from kota_core._dispatch.contributions import Contributions
from kota_core._dispatch.sources import ContainedSource
from kota_core._typed.shapes import check_shape

log = logging.getLogger("kota")

T = TypeVar("T")

Listener: TypeAlias = Callable[[str, JSON, Collection[str] | None, Collection[Audience] | None], None]

_DERIVED = (
    "_catalogs",
    "_collected",
    "_common_catalog",
    "interceptors",
    "rules",
    "refusing_rules",
    "judges",
    "sources",
    "servers",
    "services",
    "hooks",
)


class Registry:
    """What it derives is built when next needed, so that many changes in a row cost one rebuild."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self.active: dict[str, Contributions] = {}
        self.on_plugins_changed: Callable[[], None] = lambda: None
        self.listeners: list[Listener] = []
        self._followed: set[Connection] = set()
        """Those that have entries or a catalog of their own."""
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

    def changed_for(self, audience: Audience, before: Iterable[Entry], after: Iterable[Entry]) -> None:
        """The same for entries that only this user or connection has. It costs the others nothing."""
        if isinstance(audience, Connection):
            self._follow(audience)
        self._drop_catalogs(audience)
        self._announce(before, after, (audience,))

    def notify(
        self,
        method: str,
        params: JSON | None = None,
        sources: Collection[str] | None = None,
        audience: Collection[Audience] | None = None,
    ) -> None:
        """`sources` are the bundles and servers that it is about, and `audience` who may hear it. None is any."""
        for listener in self.listeners:
            listener(method, params or {}, sources, audience)

    @property
    def catalog(self) -> Catalog:
        """That of the user and the connection for which the running code works."""
        user = current_user()
        return self._catalogs.get((user, current_connection())) or self.catalog_of(user)

    def catalog_of(self, user: str | None) -> Catalog:
        connection = current_connection()
        key = user, connection if connection and (connection.has_own_servers or connection in self._followed) else None
        if catalog := self._catalogs.get(key):
            return catalog
        if not (key[1] or any(user in each.private or user in each.available_to for each in self.active.values())):
            return self._common_catalog if user else self._catalogs.setdefault(key, self._common_catalog)
        # A warning would show the operator a user's own names.
        catalog = self._catalogs.setdefault(key, Catalog(self._entries(*key), log.debug if user else self._warn))
        if key[1]:
            self._follow(key[1])
        return catalog

    @cached_property
    def _catalogs(self) -> dict[tuple[str | None, Connection | None], Catalog]:
        return {}

    @cached_property
    def _common_catalog(self) -> Catalog:
        plugins = list(self.active.values())
        own = [entry for plugin in plugins for entry in plugin.own_entries]
        return Catalog(own + [entry for plugin in plugins for entry in plugin.published_entries], self._warn)

    def _entries(self, user: str | None, connection: Connection | None) -> list[Entry]:
        plugins = list(self.active.values())
        entries = [
            *(entry for plugin in plugins for entry in plugin.own_entries_of(user)),
            *(entry for plugin in plugins for entry in plugin.published_entries),
            *(entry for plugin in plugins for entry in plugin.private_entries(user)),
        ]
        if connection and connection.has_own_servers:  # and so none of the gateway's
            entries = [each for each in entries if each.original_name is None or each.source not in self.servers]
        return entries + [entry for plugin in plugins if connection for entry in plugin.private_entries(connection)]

    def _drop_catalogs(self, audience: Audience) -> None:
        if not isinstance(audience, Connection):
            self._catalogs.pop((audience, None), None)
        for key in [key for key in list(self._catalogs) if key[1] and audience in key] if self._followed else ():
            del self._catalogs[key]

    def _follow(self, connection: Connection) -> None:
        if connection not in self._followed:
            self._followed.add(connection)
            connection.on_close(lambda: self._forget_connection(connection))

    def _forget_connection(self, connection: Connection) -> None:
        self._drop_catalogs(connection)
        self._followed.discard(connection)
        for plugin in self.active.values():
            plugin.private.pop(connection, None)

    @cached_property
    def interceptors(self) -> list[Stand]:
        """By their orders."""
        return sorted(self.collect(INTERCEPTORS), key=lambda each: each.order)

    @cached_property
    def rules(self) -> list[Rule]:
        return [each for each in self.collect(RULES) if isinstance(each, Rule)]

    @cached_property
    def judges(self) -> list[Judge]:
        return [each for each in self.collect(RULES) if not isinstance(each, Rule)]

    @cached_property
    def refusing_rules(self) -> list[Rule]:
        return [rule for rule in self.rules if rule.then in REFUSING]

    @cached_property
    def sources(self) -> list[Source]:
        return [
            ContainedSource(key, each) for key, plugin in self.active.items() for each in plugin.items[SOURCES.name]
        ]

    @cached_property
    def servers(self) -> dict[str, Sequence[str]]:
        return {name: prefixes for source in self.sources for name, prefixes in source.servers().items()}

    @cached_property
    def services(self) -> dict[Any, Any]:
        """Of two for one type, the first."""
        return {kind: each for plugin in [*self.active.values()][::-1] for kind, each in plugin.services.items()}

    @cached_property
    def hooks(self) -> dict[str, Hook[Any]]:
        """Every hook that has a spec, by name."""
        declared = [hook for plugin in self.active.values() for hook in plugin.items.get(HOOKSPECS.name, ())]
        return {hook.name: hook for hook in declared} | CORE_HOOKS

    @cached_property
    def _collected(self) -> dict[str, list[Any]]:
        return {}

    def collect(self, hook: Hook[T] | str, without: Collection[str] = ()) -> list[T]:
        name, known = hook if isinstance(hook, str) else hook.name, {} if without else self._collected
        if name not in known:
            plugins = [plugin for key, plugin in list(self.active.items()) if key not in without]
            known[name] = [item for plugin in plugins for item in self.items_of(plugin, hook)]
        return list(known[name])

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

    def _announce(
        self, before: Iterable[Entry], after: Iterable[Entry], audience: Collection[Audience] | None = None
    ) -> None:
        if self.listeners:
            before, after = list(before), list(after)
            # A bundle may have the name of a server, and its change must not be taken for that server's.
            sources = {"" if entry.original_name is None else entry.source for entry in before + after}
            for method in list_changes(before, after):
                self.notify(method, sources=sources, audience=audience)


def checked_items(plugin: Contributions, name: str, spec: object) -> list[Any]:
    items = plugin.call_hook(name)
    for position, item in enumerate(items if isinstance(spec, Hook) else ()):
        check_shape(item, getattr(spec, "item", Any), f"{name}, item {position + 1}")
    return items


def cause_of(error: BaseException) -> str:
    return str(error) if isinstance(error, KotaError) else f"{type(error).__name__}: {error}"
