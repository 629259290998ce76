"""The wiring: builds the core's parts, hands each what it needs, and is the `Gateway` that plugins get."""

import asyncio
import logging
import os
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from attrs import evolve

from kota_core._api.call import Call, Channel
from kota_core._api.callers import OWNER, Caller, Endpoint, on_behalf
from kota_core._api.entries import Entry
from kota_core._api.environment import Environment, SecretStore
from kota_core._api.filters import Tools
from kota_core._api.gate import ToolGateController
from kota_core._api.gateway import Audience, Gateway
from kota_core._api.hooks import Hook
from kota_core._api.plugins import Bundles, PluginInfo
from kota_core._api.process import Process
from kota_core._api.sessions import Connection, Origin, Session, current_connection
from kota_core._api.transport import OpenConnection
from kota_core._api.users import acting_as, begin_as_owner, current_user, is_acting_as
from kota_core._base.errors import ConfigError, KotaError, did_you_mean
from kota_core._base.json import JSON
from kota_core._base.secrets import Secrets
from kota_core._config.environment import read_dotenv
from kota_core._config.settings import Refuse, Settings
from kota_core._config.watch import Watch
from kota_core._dispatch.background import Background
from kota_core._dispatch.filter_set import FilterSet
from kota_core._dispatch.gate import Gate
from kota_core._dispatch.lists import Lists
from kota_core._dispatch.path import CallPath, running_call
from kota_core._dispatch.registry import Registry
from kota_core._dispatch.sections import read_sections
from kota_core._dispatch.watching import Watches
from kota_core._mcp.connection import Entrance
from kota_core._mcp.hub import Hub
from kota_core._mcp.line_client import serve_stream
from kota_core._plugins.bundle import Host
from kota_core._plugins.bundles import Switching
from kota_core._plugins.discovery import discover, successor_of, with_needs
from kota_core._plugins.loader import Loader
from kota_core._plugins.locks import Locks, as_key, keys_meant
from kota_core._plugins.old_settings import old_settings
from kota_core._plugins.switchboard import Switchboard

if TYPE_CHECKING:
    from platformdirs import PlatformDirs

log = logging.getLogger("kota")

T = TypeVar("T")

_MOST_WARNINGS = 1000
# A closed connection's last calls and servers may still be logged.
_LAST_WORDS_SECONDS = 30


class _Told(set[str]):
    """A connection's state: the warnings that it has had."""


def new_gateway(
    *,
    config: Path | None = None,
    environ: Mapping[str, str] | None = None,
    only: Collection[str] | None = None,
    plugins: Mapping[str, object] | None = None,
) -> Gateway:
    """A gateway for your own program. Start it with `async with`.

    `config` is as `--config` gives it, and `environ` takes the place of the process's variables. `only` names the
    plugins to load, with what they need. `plugins` has objects with hooks, by key, to load beside those.
    """
    return App(
        config, os.environ if environ is None else environ, _installed(only, plugins or {}), is_whole=only is None
    )


class App:
    """Implements `Gateway`. A `tolerant` one goes on though `kota.toml` or `.env` is broken, to diagnose the rest."""

    def __init__(
        self,
        config: Path | None,
        environ: Mapping[str, str],
        installed: Mapping[str, PluginInfo],
        *,
        is_whole: bool = True,
        tolerant: bool = False,
    ) -> None:
        def refuse(error: ConfigError) -> None:
            if not tolerant:
                raise error
            self.process.config_errors.append(str(error))

        self.process = Process(config=config)
        self.home = Path(environ.get("KOTA_HOME") or "~/.kota").expanduser().absolute()
        self.secrets = Secrets(current_user)
        self._home_is_set = bool(environ.get("KOTA_HOME"))
        self._registry = registry = Registry(self.warn)
        self._background = Background()
        self._watches = Watches(registry, self.process, self._background)
        self._watches.own += [Watch(self.home / name, self._note_old_settings) for name in ("kota.toml", ".env")]
        self._dotenv = read_dotenv(self.home / ".env", refuse)
        self.environ = Environment(environ, self.home / ".env", self._dotenv, self._secret_store, self._clients_environ)
        for variables in (self._dotenv, environ):
            self.secrets.add_named(variables)
        self._settings = settings = Settings(self.home / "kota.toml", self.environ, self.secrets, self.warn)
        self.process.settings = options = settings.read_top_level(refuse)
        self.process.settings_tables = frozenset(settings.tables())
        self.timezone = options.timezone
        self.shared_bundles = frozenset(map(as_key, options.shared_bundles))
        self._reserved = {key for typed in options.owner_bundles for key in keys_meant(typed, installed)}
        self._check_names(installed, refuse, is_whole=is_whole)

        locks = Locks(self.home, installed, options, settings.tables())
        self._filters = FilterSet(self.home / "filter-config.json", registry, self.warn)
        self._gate = gate = Gate(registry, self._filters, self.warn, locks.guards, self._reserved)
        self._path = CallPath(registry, gate)
        self._lists = Lists(registry, gate, self._path, self._watches.check)
        self._hub = Hub(self, registry, self._path, self._lists, self._background)
        loader = Loader(self, Host(registry, settings, locks, self._reserved), self._background, installed)
        self.board = Switchboard(
            self.home, installed, locks, registry, loader, self._filters, gate, self._background, self.warn
        )
        registry.on_plugins_changed, gate.withheld_by_bundles = self._filters.follow_plugins, self.board.withheld
        self._watches.own.append(Watch(self.home / "context.json", self.board.refresh))
        self._own_connection = Connection(Session(None, self.environ), Origin(), self.environ, None)
        self.gate: ToolGateController = gate
        self.bundles: Bundles = Switching(self.home, self.board, locks, registry, loader)

    def _over_dotenv(self, environ: Mapping[str, str]) -> Environment:
        return Environment(environ, self.home / ".env", self._dotenv, self._secret_store)

    def _secret_store(self) -> SecretStore | None:
        return self.find_service(SecretStore)

    def _clients_environ(self) -> Environment | None:
        connection = current_connection() if self.process.is_resident else None
        return connection.environ if connection and connection.origin.environ is not None else None

    def _note_old_settings(self) -> None:
        found = old_settings(self.home, self._settings, self._dotenv, self._registry, self._gate.is_guard)
        self.process.old_settings = found
        self.process.changed()

    def _check_names(self, installed: Mapping[str, PluginInfo], refuse: Refuse, *, is_whole: bool) -> None:
        """Of the plugins that `kota.toml` names."""
        path = self.home / "kota.toml"
        for setting, keys in (("shared_bundles", self.shared_bundles), ("owner_bundles", self._reserved)):
            for key in [key for key in keys if successor_of(key, installed) not in installed] if is_whole else ():
                self.warn(f"{path}: {setting}: no bundle named {key} is installed.{did_you_mean(key, installed)}")
        try:
            self._settings.refuse_unclaimed(installed)
            self._settings.refuse_misspelled([key for key, plugin in installed.items() if plugin.guard], installed)
        except ConfigError as error:
            refuse(error)
        for table in self.process.settings_tables - installed.keys():
            self.warn(f"{path}: [{table}]: no such plugin is installed.{did_you_mean(table, installed)}")

    @cached_property
    def cache_dir(self) -> Path:
        return self.home / "cache" if self._home_is_set else _platform_dirs().user_cache_path

    @cached_property
    def log_dir(self) -> Path:
        return self.home / "logs" if self._home_is_set else _platform_dirs().user_log_path

    async def __aenter__(self) -> Self:
        self._path.loop = asyncio.get_running_loop()
        begin_as_owner()
        self._background.begin()
        self.board.load()
        self.board.check_guards()
        self._watches.own.append(Watch(self._filters.path, self._filters.reload))
        self._filters.start()
        await self.board.start()
        self._background.spawn(self._watches.keep_checking())
        return self

    async def __aexit__(self, *_: object) -> None:
        self.process.is_stopping = True
        for session in list(self.process.sessions.values()):
            for connection in list(session.connections):
                connection.close()
        self._background.cancel()
        await self.board.stop()

    @property
    def catalog(self) -> Tools:
        return self._registry.catalog.tools

    def tools(self, caller: Caller = OWNER) -> Tools:
        return self._gate.tools(caller)

    async def call(self, name: str, arguments: JSON | None = None, *, caller: Caller = OWNER) -> JSON:
        return await self.request("tools/call", {"name": name, "arguments": arguments or {}}, caller=caller)

    async def request(
        self, method: str, params: JSON, *, caller: Caller = OWNER, client: str = "", entry: Entry | None = None
    ) -> JSON:
        call = self._new_call(method, params, on_behalf(caller), client)
        if entry:
            call.entry = entry
        with acting_as(call.caller.user):
            return await self._lists.handlers.get(method, self._path.run)(call)

    def _new_call(self, method: str, params: JSON, caller: Caller, client: str = "") -> Call:
        # What is done for another user is no part of this one's call, and must not reach this one's client.
        if (parent := running_call()) and parent.gateway is self and parent.caller.user == caller.user:
            return parent.nested(method, params, caller)
        channel = Channel(self._path, current_connection() or self._own_connection)
        channel.client_info = {"name": client} if client else {}
        return Call(self, method, params, caller, channel)

    async def discover(self, timeout: float, caller: Caller = OWNER) -> list[str]:
        call = self._new_call("tools/list", {}, on_behalf(caller))
        pending = await asyncio.gather(*(source.discover(call, timeout) for source in self._registry.sources))
        return [name for names in pending for name in names]

    async def read_sections(self, caller: Caller = OWNER, *, deadline: float = 2) -> JSON:
        caller = on_behalf(caller)
        with acting_as(caller.user):
            return await read_sections(self._registry, self._gate, caller, deadline)

    def collect(self, hook: Hook[Any] | str) -> list[Any]:
        return self._registry.collect(hook, without=self._reserved if current_user() is not None else ())

    def find_service(self, kind: Callable[..., T]) -> T | None:
        service: T | None = self._registry.services.get(kind)
        return service

    def service(self, kind: Callable[..., T]) -> T:
        if (service := self.find_service(kind)) is None:
            raise KotaError(f"No enabled plugin provides {kind.__name__}. Install or enable the one that does.")
        return service

    def user_of(self, bundle: str) -> str | None:
        self.process.erasures.refuse_outlived_work()
        if bundle in self.shared_bundles:
            return None
        if (user := current_user()) is None and not is_acting_as(None):
            plugin = self._registry.active.get(bundle)
            if plugin and bundle not in self._reserved and self._registry.may_work_for_users(plugin):
                raise KotaError(
                    f"The bundle {bundle} works on a thread of its own, which cannot tell users apart. Its author "
                    "can use bundle.run. Until then, name it in shared_bundles or owner_bundles in kota.toml."
                )
        return user

    def notify(
        self,
        method: str,
        params: JSON | None = None,
        *,
        source: str | None = None,
        users: Collection[Audience] | None = None,
    ) -> None:
        self._registry.notify(method, params, None if source is None else [source], users)

    def warn(self, message: str) -> None:
        if is_new := (message := self.secrets.redact(message)) not in self.process.warnings:
            self.process.warnings = [*self.process.warnings[-_MOST_WARNINGS:], message]
        if self.process.is_resident and (connection := current_connection()):  # which has a log of its own
            is_new = message not in (told := connection.state(_Told)) and len(told) < _MOST_WARNINGS
            told.update([message] * is_new)
        if is_new:
            log.warning("%s", message)

    def connect(self, origin: Origin, endpoint: Endpoint | None, push: Callable[[JSON], bool]) -> OpenConnection:
        if origin.folder and endpoint:
            endpoint = evolve(endpoint, folder=origin.folder)
        environ = self.environ if origin.environ is None else self._over_dotenv(origin.environ)
        connection = Entrance(self._hub, origin, environ, endpoint, push)
        if origin.environ is not None:
            unmask = self.secrets.add_for_now(origin.environ)
            connection.on_close(lambda: self._path.loop.call_later(_LAST_WORDS_SECONDS, unmask))
        return connection

    async def serve_stream(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        options: Mapping[str, str],
        origin: Origin | None = None,
    ) -> None:
        await serve_stream(self, reader, writer, origin or Origin(), Endpoint.of(options))

    async def apply_edits(self) -> None:
        await self._watches.check()

    async def drain(self, seconds: float) -> None:
        await self._hub.drain(seconds)


def _installed(only: Collection[str] | None, extra: Mapping[str, object]) -> dict[str, PluginInfo]:
    found = discover()
    if only is not None:
        keys = [*(key for key, each in found.items() if each.built_in), *(successor_of(key, found) for key in only)]
        for key in set(keys) - found.keys():
            raise KotaError(f"No bundle named {key} is installed.")
        found = {key: found[key] for key in with_needs(keys, found)}
    for key, plugin in extra.items():
        found[key] = PluginInfo(key=key, package=key, load=lambda plugin=plugin: plugin)  # type: ignore[misc]
    return found


def _platform_dirs() -> "PlatformDirs":
    from platformdirs import PlatformDirs

    return PlatformDirs("kota", appauthor=False)
