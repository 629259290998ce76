"""The gateway: one home, its plugins, and the catalog that they make."""

import asyncio
import logging
import os
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from kota_core._base.errors import ConfigError, KotaError, did_you_mean
from kota_core._base.json import JSON
from kota_core._base.secrets import Secrets
from kota_core._base.slips import is_slip
from kota_core._config.environment import Environment, SecretStore
from kota_core._config.settings import Settings
from kota_core._config.watch import Watch
from kota_core._model.call import Call, Channel
from kota_core._model.callers import OWNER, Caller, on_behalf
from kota_core._model.entries import Entry
from kota_core._model.filters import Tools
from kota_core._model.hooks import Hook
from kota_core._model.plugins import PluginInfo
from kota_core._model.users import acting_as, begin_as_owner, current_user, is_acting_as
from kota_core._plugins.bundles import Bundles
from kota_core._plugins.discovery import discover, with_needs
from kota_core._plugins.loader import Loader
from kota_core._plugins.rules import Rules, as_key, keys_meant
from kota_core._plugins.switchboard import Switchboard
from kota_core._runtime.background import Background
from kota_core._runtime.clients import Clients
from kota_core._runtime.erasures import Erasures
from kota_core._runtime.filter_set import FilterSet
from kota_core._runtime.gate import ToolGateController
from kota_core._runtime.path import CallPath
from kota_core._runtime.registry import Registry
from kota_core._runtime.sections import read_sections
from kota_core._runtime.watching import Watches

if TYPE_CHECKING:
    from platformdirs import PlatformDirs

log = logging.getLogger("kota")
T = TypeVar("T")

_MOST_WARNINGS = 1000


class Gateway:
    """Use it as `async with Gateway() as gateway:`. Plugins get theirs from `bundle.gateway`.

    Args:
        config: The toolbox config, as `--config` gives it.
        environ: The variables to use in place of the process's; `KOTA_HOME` among them.
        only: Load only these plugins, and what they need.
        plugins: Objects with hooks, by key, to load beside the installed ones.
        tolerant: Go on though `kota.toml` or `.env` is broken, to diagnose the rest. See `config_errors`.
    """

    def __init__(
        self,
        *,
        config: Path | None = None,
        environ: Mapping[str, str] | None = None,
        only: Collection[str] | None = None,
        plugins: Mapping[str, object] | None = None,
        tolerant: bool = False,
    ) -> None:
        def refuse(error: ConfigError) -> None:
            if not tolerant:
                raise error
            self.config_errors.append(str(error))

        self.config_errors: list[str] = []
        """What a tolerant gateway has found wrong in `kota.toml` and `.env`."""
        environ = os.environ if environ is None else environ
        self._home_is_set = bool(environ.get("KOTA_HOME"))
        self.home = Path(environ.get("KOTA_HOME") or "~/.kota").expanduser().absolute()
        self.config = config
        self._parts: dict[Any, Any] = {}
        variables = Environment(
            self.home, environ, refuse, lambda: self.find_service(SecretStore) if self._parts else None
        )
        self.environ: Mapping[str, str] = variables
        """The environment, over `.env` in the home."""
        self.secret_variables: Mapping[str, str] = variables.secret_names
        """For each variable that `.env` gives as `${secret:NAME}`, that name. `environ` reads one when asked for it."""
        self.endpoint: str | None = None
        """"stdio", the URL that it serves, or None when it runs for one command."""
        self.instance = os.urandom(8).hex()
        """Tells this run from every other."""
        self.draining = False
        """True once it has been told to stop."""
        self.congested = False
        """True while its only client, on stdio, is not reading. Connectors should then stop reading too."""
        self.warnings: list[str] = []
        self.erasures = Erasures()
        self.secrets = Secrets(current_user)
        self.secrets.add_named(self.environ)
        settings = Settings(self.home / "kota.toml", self.environ, self.secrets, self.warn)
        options = settings.read_top_level(refuse)
        self.timezone = options.timezone
        """The name of the user's time zone, if one is configured."""
        self.settings_tables = frozenset(settings.tables())
        """The names of the tables in `kota.toml`."""
        installed = _installed(only, plugins or {})
        self.shared_bundles = frozenset(map(as_key, options.shared_bundles))
        """The bundles in which every user works with the owner's data and sign-ins."""
        reserved = {key for typed in options.owner_bundles for key in keys_meant(typed, installed)}
        for setting, keys in (("shared_bundles", self.shared_bundles), ("owner_bundles", reserved)):
            for key in keys - installed.keys() if only is None else ():
                hint = did_you_mean(key, installed)
                self.warn(f"{self.home / 'kota.toml'}: {setting}: no bundle named {key} is installed.{hint}")
        for table in settings.tables() - installed.keys():
            for guard in (key for key, plugin in installed.items() if plugin.guard and is_slip(table, key)):
                refuse(ConfigError(f"{self.home / 'kota.toml'}: [{table}]: no such plugin. Did you mean [{guard}]?"))
            hint = did_you_mean(table, installed)
            self.warn(f"{self.home / 'kota.toml'}: [{table}]: no such plugin is installed.{hint}")

        self._clients, self._background = Clients(), Background()
        self._registry = registry = Registry(self._clients, self.warn)
        self._filters = FilterSet(self.home / "filter-config.json", registry, self._clients, self.warn)
        self._filters.reserved = reserved
        registry.on_plugins_changed = self._filters.follow_plugins
        self._watches = Watches(registry)
        self._path = CallPath(registry, self._filters, self._watches, self.secrets)
        rules = Rules(self.home, installed, options, settings.tables())
        loader = Loader(self, registry, self._background, installed)
        self._board = Switchboard(self.home, installed, rules, registry, loader, self._filters, self.warn)
        self._watches.own.append(Watch(self.home / "context.json", self._board.refresh))
        # The core's other layers ask for these by their types, which no plugin can import.
        parts = (settings, options, rules, registry, self._clients, self._background, self._filters, self._path)
        self._parts |= {type(part): part for part in (*parts, self._board)}
        self.gate = ToolGateController(self, guards=rules.guards)
        self.bundles = Bundles(self.home, self._board, rules, registry, loader)

    @cached_property
    def cache_dir(self) -> Path:
        """For what can be made again. It may not exist yet."""
        return self.home / "cache" if self._home_is_set else _platform_dirs().user_cache_path

    @cached_property
    def log_dir(self) -> Path:
        """For logs. It may not exist yet."""
        return self.home / "logs" if self._home_is_set else _platform_dirs().user_log_path

    async def __aenter__(self) -> Self:
        self._path.loop = asyncio.get_running_loop()
        begin_as_owner()
        self._board.load()
        self._board.check_guards()
        self._watches.own.append(Watch(self._filters.path, self._filters.reload))
        self._filters.start()
        await self._board.start()
        self._background.spawn(self._watches.keep_checking())
        return self

    async def __aexit__(self, *_: object) -> None:
        self.draining = True
        self._background.cancel()
        await self._board.stop()

    async def call(self, name: str, arguments: JSON | None = None, *, caller: Caller = OWNER) -> JSON:
        """Call a tool. Returns its result in wire form, or raises `ProtocolError`."""
        return await self.request("tools/call", {"name": name, "arguments": arguments or {}}, caller=caller)

    async def request(self, method: str, params: JSON, *, caller: Caller = OWNER) -> JSON:
        """Send any request that runs something, such as `resources/read`, down the call path."""
        return await self._path.run(
            Call(self, method, params, on_behalf(caller), Channel(self._path), self._path.route_of(caller))
        )

    async def answer(self, request: JSON, caller: Caller) -> JSON:
        """Take a request that a `ReplicaRelay` has brought. Returns the JSON-RPC response."""
        if self._clients.answer is None:
            raise KotaError("This gateway serves no clients.")
        return await self._clients.answer(request, caller)

    @property
    def is_serving_http(self) -> bool:
        """True once every plugin has started, and `endpoint` takes requests."""
        return self._clients.serve_stream is not None

    async def serve_stream(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, options: Mapping[str, str]
    ) -> None:
        """Serve a client as `kota stdio` would, until it leaves. It acts as the owner, so you must have checked it.

        `options` are as in the query of `/mcp`. Wait for `is_serving_http` first.
        """
        if self._clients.serve_stream is None:
            raise KotaError("This gateway is not serving HTTP.")
        await self._clients.serve_stream(reader, writer, options)

    def tools(self, caller: Caller = OWNER) -> Tools:
        """Every known tool that this caller may use, listed or not. Asks no server."""
        return self._filters.permitted_tools(caller)

    @property
    def catalog(self) -> Tools:
        """Every known tool, denied ones too: ask `gate.permits` before showing one. A new object after each change.

        It is that of the current user, who may have tools that others lack.
        """
        return self._registry.catalog.tools

    @property
    def entries(self) -> list[Entry]:
        """The same, with the prompts, resources and templates."""
        return [entry for named in self._registry.catalog.entries.values() for entry in named.values()]

    async def discover(self, timeout: float, call: Call | None = None) -> list[str]:
        """Have every source learn its tools, in closed toolboxes too. Returns what was not done in time."""
        call = call or Call(self, "tools/list", {}, on_behalf(OWNER), Channel(self._path))
        pending = await asyncio.gather(*(source.discover(call, timeout) for source in self._registry.sources))
        return [name for names in pending for name in names]

    async def read_sections(self, caller: Caller = OWNER, *, deadline: float = 2) -> JSON:
        """Read all sections at once. Empty ones are left out; failed and late ones are named in `unavailable`."""
        caller = on_behalf(caller)
        with acting_as(caller.user):
            return await read_sections(self._registry, self._filters, caller, deadline)

    @overload
    def collect(self, hook: Hook[T]) -> list[T]: ...
    @overload
    def collect(self, hook: str) -> list[Any]: ...
    def collect(self, hook: Hook[Any] | str) -> list[Any]:
        """All that the enabled plugins return from a hook, which may be one of your own. A name will do for its spec.

        An implementation may take `bundle`, returns an iterable, and is called once. Collect when you need the items,
        not while you register: plugins come and go. Code that works for a user gets none from the owner's own bundles.
        """
        is_for_user = self._filters.reserved and current_user() is not None
        return self._registry.collect(hook, without=self._filters.reserved if is_for_user else ())

    def user_of(self, bundle: str) -> str | None:
        """Whose data and sign-ins a bundle must use now. None means the owner's, as always in a shared bundle."""
        self.erasures.refuse_outlived_work()
        if bundle in self.shared_bundles:
            return None
        if (user := current_user()) is None and not is_acting_as(None):
            plugin = self._registry.active.get(bundle)
            if plugin and bundle not in self._filters.reserved and self._registry.may_work_for_users(plugin):
                raise KotaError(
                    f"The bundle {bundle} works on a thread of its own, which cannot tell users apart. Its author "
                    "can use bundle.run. Until then, name it in shared_bundles or owner_bundles in kota.toml."
                )
        return user

    def find_service(self, kind: Callable[..., T]) -> T | None:
        """The service that an enabled plugin provides for this type, if any."""
        service: T | None = self._parts.get(kind) or self._registry.services.get(kind)
        return service

    def service(self, kind: Callable[..., T]) -> T:
        """The service for this type. Depend on its package, so that it loads before your plugin."""
        if (service := self.find_service(kind)) is None:
            raise KotaError(f"No enabled plugin provides {kind.__name__}. Install or enable the one that does.")
        return service

    def notify(
        self,
        method: str,
        params: JSON | None = None,
        *,
        source: str | None = None,
        users: Collection[str | None] | None = None,
    ) -> None:
        """Announce a list change, or `notifications/resources/updated`, to the clients that listen for it.

        `source` names the server that it is about, so that a client of another server alone is spared it.
        With `users`, only their clients hear it; None among them stands for the owner.
        """
        self._clients.notify(method, params, None if source is None else [source], users)

    def warn(self, message: str) -> None:
        """Log something that the operator should mend, once, and keep it in `warnings`."""
        message = self.secrets.redact(message)
        if message not in self.warnings:
            self.warnings = [*self.warnings[-_MOST_WARNINGS:], message]
            log.warning("%s", message)


def _installed(only: Collection[str] | None, extra: Mapping[str, object]) -> dict[str, PluginInfo]:
    found = discover()
    if only is not None:
        for key in set(only) - found.keys():
            raise KotaError(f"No bundle named {key} is installed.")
        found = {key: found[key] for key in with_needs(only, found)}
    for key, plugin in extra.items():
        found[key] = PluginInfo(key=key, package=key, load=lambda plugin=plugin: plugin)  # type: ignore[misc]
    return found


def _platform_dirs() -> "PlatformDirs":
    from platformdirs import PlatformDirs

    return PlatformDirs("kota", appauthor=False)
