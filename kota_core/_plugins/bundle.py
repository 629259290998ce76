"""A plugin's handle: what it registers with, and what keeps its contributions together."""

import asyncio
import contextlib
import contextvars
import inspect
import re
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, overload

from pluggy import HookRelay

from kota_core._call import Interceptor
from kota_core._catalog import list_changes
from kota_core._config.watch import Watch
from kota_core._entries import Entry, Handler, Source, Tool
from kota_core._errors import KotaError
from kota_core._json import JSON
from kota_core._plugins.discovery import PluginInfo
from kota_core._routes import Authenticator, HttpRequest, HttpResponse, Route, path_pattern
from kota_core._tools.functions import TypedFunction
from kota_core._tools.handlers import prompt_handler, resource_handler, route_only, tool_handler

if TYPE_CHECKING:
    from kota_core._gate import View
    from kota_core._gateway import Gateway
    from kota_core._sections import Section

P = ParamSpec("P")
T = TypeVar("T")

POOL_THREADS = 16
MOST_CALLS_IN_FLIGHT = 512
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Bundle:
    """Given to each hook. What is added in `kota_register` takes effect only if the whole plugin loads."""

    def __init__(self, gateway: "Gateway", info: PluginInfo, hooks: HookRelay) -> None:
        self.gateway = gateway
        self.key = info.key
        self._info = info
        self._hooks = hooks
        self._entries: list[Entry] = []
        self._published: dict[str, list[Entry]] = {}
        self._routes: list[Route] = []
        self._interceptors: list[tuple[int, Interceptor]] = []
        self._lifespans: list[Callable[[], AbstractAsyncContextManager[object]]] = []
        self._services: dict[Any, Any] = {}
        self._sources: list[Source] = []
        self._views: dict[str, View] = {}
        self._authenticators: list[Authenticator] = []
        self._instructions: list[str] = []
        self._watches: list[Watch] = []
        self._sections: list[Section] = []
        self._hook_results: dict[str, list[Any]] = {}
        self._settings_classes: list[type] = []
        self._unavailable: str | None = None
        self._pool: ThreadPoolExecutor | None = None
        self._in_flight = 0

    def add_tool(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        read_only: bool = False,
        destructive: bool = True,
        idempotent: bool = False,
        open_world: bool = True,
        prefixed: bool = True,
        listed: bool = True,
        essential: bool = False,
        admin: bool = False,
    ) -> None:
        """Add a typed function, plain or async, as the tool `<key>_<name>`. The four hints default as in MCP."""
        typed, definition = self._define(function, name, description, prefixed)
        hints: JSON = {"readOnlyHint": read_only, "destructiveHint": destructive and not read_only}
        hints |= {"idempotentHint": True} if idempotent else {}
        hints |= {} if open_world else {"openWorldHint": False}
        self._entries.append(
            Tool(
                name=definition["name"],
                definition={**definition, "inputSchema": typed.schema, "annotations": hints},
                handler=tool_handler(self, function, typed),
                source=self.key,
                source_description=self._info.description,
                listed=listed,
                read_only=read_only,
                essential=essential,
                admin=admin,
            )
        )

    def add_prompt(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        prefixed: bool = True,
    ) -> None:
        """Add a function of strings that returns the text of one user message, or a list of messages in wire form."""
        typed, definition = self._define(function, name, description, prefixed)
        required = typed.schema.get("required", ())
        definition["arguments"] = [
            {"name": argument, "description": schema.get("description", ""), "required": argument in required}
            for argument, schema in typed.schema["properties"].items()
        ]
        self._add_readable("prompt", definition["name"], definition, prompt_handler(self, function, typed))

    def add_resource(
        self, uri: str, function: Callable[..., Any], *, name: str | None = None, mime_type: str = "application/json"
    ) -> None:
        """Add a function that returns text, bytes or JSON data, called on each read."""
        typed, definition = self._define(function, name, None, prefixed=False)
        definition |= {"uri": uri, "mimeType": mime_type}
        self._add_readable("resource", uri, definition, resource_handler(self, function, typed, mime_type))

    def add_entry(self, entry: Entry) -> None:
        """Add an entry with a hand-written definition. Nothing checks the arguments that its handler gets."""
        self._entries.append(entry)

    def add_route(
        self,
        path: str,
        handler: Callable[[HttpRequest], HttpResponse | Awaitable[HttpResponse]],
        *,
        methods: Iterable[str] = ("GET",),
        public: bool = False,
        tool: str | None = None,
    ) -> None:
        """Serve `path`, which may have `{name}` parts, under `kota serve`.

        It is behind the gateway's auth, unless `public`: then the handler must verify callers itself.
        With `tool`, it is for the callers that may use that tool.
        """
        if not path.startswith("/") or path.rstrip("/") in ("/mcp", "/health"):
            raise ValueError(f"{path}: a route begins with a slash, and is neither /mcp nor /health.")
        verbs = tuple(method.upper() for method in methods)
        reads = set(verbs) <= {"GET", "HEAD"}
        entry = Entry(kind="route", name=path, definition={}, handler=route_only, source=self.key, read_only=reads)

        async def respond(request: HttpRequest) -> HttpResponse:
            response: HttpResponse = await self._run(handler, request)
            return response

        self._routes.append(Route(entry, verbs, public, tool, path_pattern(path), respond))

    def add_instructions(self, text: str) -> None:
        """Add a paragraph to the server instructions."""
        self._instructions.append(text)

    def add_lifespan(self, open_context: Callable[[], AbstractAsyncContextManager[object]]) -> None:
        """Have a context entered when the bundle starts, and left when it is disabled or the gateway stops."""
        self._lifespans.append(open_context)

    def add_interceptor(self, interceptor: Interceptor, *, order: int = 50) -> None:
        """Wrap the call path in `async def interceptor(call, proceed)`.

        A lower order is further out. A negative one is outside the access check, and sees denied calls too.
        """
        self._interceptors.append((order, interceptor))

    def add_view(self, name: str, select: "View") -> None:
        """Offer `--view NAME`. `select` picks what it lists from all the tools that the caller may use."""
        self._views[name] = select

    def add_source(self, source: Source) -> None:
        """Add a supply of entries that change while the gateway runs; it shows them with `publish`."""
        self._sources.append(source)

    def add_authenticator(self, authenticator: Authenticator) -> None:
        """Accept more kinds of bearer token on HTTP."""
        self._authenticators.append(authenticator)

    def publish(self, group: str, entries: Iterable[Entry]) -> None:
        """Replace a group of entries in the catalog, at any time. Clients are told if a list changes."""
        before, self._published[group] = self._published.get(group, []), list(entries)
        self.gateway._catalog_changed(list_changes(before, self._published[group]))

    def provide(self, kind: Callable[..., object], service: object) -> None:
        """Offer `service` to other plugins, which ask for it with `gateway.service(kind)`."""
        self._services[kind] = service

    def settings(self, cls: type[T]) -> T:
        """An attrs class, filled from this bundle's table in `kota.toml` and from `KOTA_<KEY>_<FIELD>`."""
        self._settings_classes.append(cls)
        return self.gateway._settings.read(cls, self.key, strict=self._info.guard)

    def watch(self, path: Path, on_change: Callable[[], object]) -> None:
        """Call a plain or async function, on the event loop, after each edit of a file. Watch first, then read."""
        self._watches.append(Watch(path, on_change))

    @property
    def is_marked(self) -> bool:
        """Whether the home said, at start, that this guard is in use: by `mark_configured`, or under `guards`."""
        return self.key in self.gateway.bundles._named_guards

    def mark_configured(self) -> None:
        """For a guard that is in use: note that in the home, so that KOTA will not start there without it."""
        mark = self.gateway.home / "guards" / self.key
        with contextlib.suppress(OSError):  # a read-only home can name it under `guards` in kota.toml
            mark.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            mark.touch()

    def mark_unavailable(self, reason: str | None) -> None:
        """Withdraw the bundle's tools, prompts and resources, saying what is missing. None brings them back."""
        changed = (reason is None) != (self._unavailable is None)
        self._unavailable = reason
        if changed:
            self.gateway._catalog_changed(list_changes((), self._entries))

    @overload
    async def run(self, function: Callable[P, Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T: ...
    @overload
    async def run(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T: ...
    async def run(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Await an async function, or run a blocking one on this bundle's own threads."""
        return await self._run(partial(function, *args, **kwargs))

    async def _run(self, function: Callable[..., Any], *args: Any) -> Any:
        if self._in_flight >= MOST_CALLS_IN_FLIGHT:
            raise KotaError(f"{self.key} is overloaded, with {self._in_flight} calls in flight. Try again shortly.")
        self._in_flight += 1
        try:
            if inspect.iscoroutinefunction(function):
                return await function(*args)
            self._pool = self._pool or ThreadPoolExecutor(POOL_THREADS, f"kota-{self.key}")
            context = contextvars.copy_context()
            outcome = await asyncio.wrap_future(self._pool.submit(context.run, function, *args))
            return await outcome if inspect.isawaitable(outcome) else outcome
        except SystemExit as error:
            raise RuntimeError(f"it called sys.exit({error.code!r})") from error
        finally:
            self._in_flight -= 1

    def _define(
        self, function: Callable[..., Any], name: str | None, description: str | None, prefixed: bool
    ) -> tuple[TypedFunction, JSON]:
        action = name or function.__name__.strip("_")
        full_name = f"{self.key}_{action}" if prefixed else action
        if not _NAME.fullmatch(full_name):
            raise ValueError(f"{full_name}: a name has up to 64 letters, digits, _ and -. Pass another as name=.")
        try:
            typed = TypedFunction(function)
        except TypeError as error:
            raise TypeError(f"{full_name}: {error}") from None
        return typed, {"name": full_name, "description": description or typed.description}

    def _add_readable(self, kind: Any, name: str, definition: JSON, handler: Handler) -> None:
        self._entries.append(
            Entry(kind=kind, name=name, definition=definition, handler=handler, source=self.key, read_only=True)
        )

    def _own_entries(self) -> list[Entry]:
        return self._entries if self._unavailable is None else []

    def _all_entries(self) -> list[Entry]:
        return [*self._own_entries(), *(entry for group in self._published.values() for entry in group)]
