"""The gateway: one home, its plugins, and the catalog that they make."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from kota_core._call import Call, Channel
from kota_core._catalog import Catalog
from kota_core._config.settings import Settings, read_environment
from kota_core._config.watch import POLL_SECONDS, Watch
from kota_core._entries import OWNER, Caller, Entry, Kind, Source
from kota_core._errors import KotaError
from kota_core._gate import ToolGateController, Tools, View
from kota_core._json import JSON
from kota_core._path import CallPath
from kota_core._plugins.bundles import Bundles
from kota_core._plugins.discovery import PluginInfo, discover, with_needs
from kota_core._plugins.loader import Loader
from kota_core._routes import Authenticator
from kota_core._secrets import Secrets
from kota_core._sections import read_sections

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
    """

    _loop: asyncio.AbstractEventLoop

    def __init__(
        self,
        *,
        config: Path | None = None,
        environ: Mapping[str, str] | None = None,
        only: Collection[str] | None = None,
        plugins: Mapping[str, object] | None = None,
    ) -> None:
        environ = os.environ if environ is None else environ
        self._home_is_set = bool(environ.get("KOTA_HOME"))
        self.home = Path(environ.get("KOTA_HOME") or "~/.kota").expanduser().absolute()
        self.config = config
        self.environ: Mapping[str, str] = read_environment(self.home, environ)
        """The environment, over `.env` in the home."""
        self.endpoint: str | None = None
        """"stdio", the URL that it serves, or None when it runs for one command."""
        self.instance = os.urandom(8).hex()
        """Tells this run from every other."""
        self.draining = False
        """True once it has been told to stop."""
        self.congested = False
        """True while its only client, on stdio, is not reading. Connectors should then stop reading too."""
        self.warnings: list[str] = []
        self.secrets = Secrets()
        self.secrets.add_named(self.environ)
        self._settings = Settings(self.home / "kota.toml", self.environ, self.secrets, self.warn)
        self._options = self._settings.read_top_level()
        self.timezone = self._options.timezone
        """The name of the user's time zone, if one is configured."""
        self._loaded = self._started = False
        self._listeners: list[Callable[[str, JSON], None]] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._answer: Callable[[JSON, Caller], Awaitable[JSON]] | None = None
        self._own_watches: list[Watch] = []
        self._authenticators: list[Authenticator] = []
        self._path = CallPath(self)
        self._loader = Loader(self)
        self.gate = ToolGateController(self)
        self.bundles = Bundles(self, _installed(only, plugins or {}))

    @cached_property
    def cache_dir(self) -> Path:
        """For what can be made again. It may not exist yet."""
        return self.home / "cache" if self._home_is_set else _platform_dirs().user_cache_path

    @cached_property
    def log_dir(self) -> Path:
        """For logs. It may not exist yet."""
        return self.home / "logs" if self._home_is_set else _platform_dirs().user_log_path

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        self._load()
        self.bundles._check_guards()
        self._own_watches.append(Watch(self.gate._file.path, self.gate._reload))
        self.gate._start()
        try:
            async with self.bundles._changing:  # a change waits until every plugin has started
                await self._loader.start_all()
                self._started = True
            self.bundles._check_guards()
        except BaseException:
            await self._loader.stop_all()
            raise
        self._spawn(self._watch_files())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._started, self.draining = False, True
        for task in self._tasks:
            task.cancel()
        await self._loader.stop_all()

    async def call(self, name: str, arguments: JSON | None = None, *, caller: Caller = OWNER) -> JSON:
        """Call a tool. Returns its result in wire form, or raises `ProtocolError`."""
        return await self.request("tools/call", {"name": name, "arguments": arguments or {}}, caller=caller)

    async def request(self, method: str, params: JSON, *, caller: Caller = OWNER) -> JSON:
        """Send any request that runs something, such as `resources/read`, down the call path."""
        return await self._path.run(Call(self, method, params, caller, Channel()))

    async def answer(self, request: JSON, caller: Caller) -> JSON:
        """Take a request that a `ReplicaRelay` has brought. Returns the JSON-RPC response."""
        if self._answer is None:
            raise KotaError("This gateway serves no clients.")
        return await self._answer(request, caller)

    def tools(self, caller: Caller = OWNER) -> Tools:
        """Every known tool that this caller may use, listed or not. Asks no server."""
        return self.gate._permitted(caller)

    @property
    def catalog(self) -> Tools:
        """Every known tool, denied ones too: ask `gate.permits` before showing one. A new object after each change."""
        return self._catalog.tools

    async def discover(self, timeout: float, call: Call | None = None) -> list[str]:
        """Have every source learn its tools, in closed toolboxes too. Returns what was not done in time."""
        call = call or Call(self, "tools/list", {}, OWNER, Channel())
        pending = await asyncio.gather(*(source.discover(call, timeout) for source in self._sources()))
        return [name for names in pending for name in names]

    async def read_sections(self, caller: Caller = OWNER, *, deadline: float = 2) -> JSON:
        """Read all sections at once. Empty ones are left out; failed and late ones are named in `unavailable`."""
        return await read_sections(self, caller, deadline)

    def collect(self, hook: str) -> list[Any]:
        """All that the enabled plugins return from a hook, which may be one of your own.

        An implementation may take `bundle`, returns an iterable, and is called once. Collect when you need the items,
        not while you register: plugins come and go.
        """
        return self._loader.collect(hook)

    def find_service(self, kind: Callable[..., T]) -> T | None:
        """The service that an enabled plugin provides for this type, if any."""
        offers = (bundle._services[kind] for bundle in [*self._loader.active.values()] if kind in bundle._services)
        return next(offers, None)

    def service(self, kind: Callable[..., T]) -> T:
        """The service for this type. Depend on its package, so that it loads before your plugin."""
        if (service := self.find_service(kind)) is None:
            raise KotaError(f"No enabled plugin provides {kind.__name__}. Install or enable the one that does.")
        return service

    def notify(self, method: str, params: JSON | None = None) -> None:
        """Announce a list change, or `notifications/resources/updated`, to the clients that listen for it."""
        for listener in self._listeners:
            listener(method, params or {})

    def warn(self, message: str) -> None:
        """Log something that the operator should mend, once, and keep it in `warnings`."""
        message = self.secrets.redact(message)
        if message not in self.warnings:
            self.warnings = [*self.warnings[-_MOST_WARNINGS:], message]
            log.warning("%s", message)

    def _load(self) -> None:
        if not self._loaded:
            self._own_watches.append(Watch(self.home / "context.json", self.bundles.refresh))
            self.bundles._load()
            self._loaded = True

    @cached_property
    def _catalog(self) -> Catalog:
        bundles = list(self._loader.active.values())
        own = [entry for bundle in bundles for entry in bundle._own_entries()]
        published = [entry for bundle in bundles for group in bundle._published.values() for entry in group]
        return Catalog(own + published, self.warn)

    def _catalog_changed(self, notifications: Iterable[str]) -> None:
        # Rebuilt when next needed, so that many servers arriving together cost one rebuild.
        vars(self).pop("_catalog", None)
        for method in notifications:
            self.notify(method)

    def _plugins_changed(self, notifications: list[str]) -> None:
        bundles, filters = self._loader.active.values(), self.gate._installed
        self._path.set_interceptors(pair for bundle in bundles for pair in bundle._interceptors)
        self._authenticators = [each for bundle in bundles for each in bundle._authenticators]
        self.gate._install(self.collect("kota_filters"))
        refiltered = ["notifications/tools/list_changed"] if filters != self.gate._installed else []
        self._catalog_changed(dict.fromkeys(notifications + refiltered))

    def _sources(self) -> list[Source]:
        return [source for bundle in self._loader.active.values() for source in bundle._sources]

    def _views(self) -> dict[str, View]:
        return {name: view for bundle in self._loader.active.values() for name, view in bundle._views.items()}

    def _listed(self, kind: Kind, caller: Caller) -> dict[str, Entry]:
        entries = self._catalog.entries[kind]
        return {name: entry for name, entry in entries.items() if entry.listed and self.gate.permits(entry, caller)}

    async def _prepare(self, call: Call) -> None:
        """Bring the catalog up to date for a list."""
        await self._check_files()
        for source in self._sources():
            await source.prepare(call)

    async def _check_files(self) -> None:
        for watch in self._own_watches + [each for bundle in self._loader.active.values() for each in bundle._watches]:
            await watch.check()

    async def _watch_files(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            await self._check_files()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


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
