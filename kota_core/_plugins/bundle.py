"""A plugin's handle: what it registers with, and what keeps its contributions together."""

import contextlib
import re
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, TypeVar, get_args, overload

from kota_core._api.call import Handler, Interceptor, Phase, Stand
from kota_core._api.entries import Entry, Tool
from kota_core._api.filters import View
from kota_core._api.gateway import Audience, Gateway
from kota_core._api.hooks import Hook
from kota_core._api.hookspecs import AUTHENTICATORS, INTERCEPTORS, ROUTES, SERVER_HOSTS, SOURCES, VIEWS
from kota_core._api.routes import Authenticator, HttpRequest, HttpResponse, Route
from kota_core._api.sessions import Connection
from kota_core._api.sources import Source
from kota_core._base.json import JSON
from kota_core._config.settings import Settings
from kota_core._config.watch import Watch
from kota_core._dispatch.catalog import LIST_CHANGED
from kota_core._dispatch.contributions import Contributions
from kota_core._dispatch.registry import Registry
from kota_core._plugins.locks import Locks
from kota_core._typed.functions import TypedFunction
from kota_core._typed.handlers import prompt_handler, resource_handler, route_only, tool_handler
from kota_core._typed.shapes import check_arguments, check_shape

if TYPE_CHECKING:
    from mcp.server.mcpserver import MCPServer


P = ParamSpec("P")
T = TypeVar("T")

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Host(NamedTuple):
    """The parts of the core that a bundle works with."""

    registry: Registry
    settings: Settings
    locks: Locks
    reserved: set[str]


class Bundle:
    """Given to each hook. What a hook adds counts only if the whole plugin loads; what is added later, at once."""

    def __init__(self, gateway: Gateway, own: Contributions, host: Host) -> None:
        self.gateway = gateway
        """The one that it is loaded in."""
        self.key = own.info.key
        """Its plugin's."""
        self._own = own
        self._host = host
        self._registry = host.registry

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
        self.add_entry(
            Tool(
                name=definition["name"],
                definition={**definition, "inputSchema": typed.schema, "annotations": hints},
                handler=tool_handler(self._own.workers, function, typed),
                source=self.key,
                source_description=self._own.info.description,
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
        self._add_readable("prompt", definition["name"], definition, prompt_handler(self._own.workers, function, typed))

    def add_resource(
        self, uri: str, function: Callable[..., Any], *, name: str | None = None, mime_type: str = "application/json"
    ) -> None:
        """Add a function that returns text, bytes or JSON data, called on each read."""
        typed, definition = self._define(function, name, None, prefixed=False)
        definition |= {"uri": uri, "mimeType": mime_type}
        self._add_readable("resource", uri, definition, resource_handler(self._own.workers, function, typed, mime_type))

    def add_entry(self, entry: Entry) -> None:
        """Add an entry with a hand-written definition. Nothing checks the arguments that its handler gets."""
        _check_entry(entry, "add_entry")
        self._own.entries.append(entry)
        self._registry.changed(self._own, (), [entry])

    def add_server(self, server: "MCPServer[Any]") -> None:
        """Serve an `MCPServer` of the official SDK in this process. Its tools and prompts are named `<key>_<name>`."""
        self.gateway.collect(SERVER_HOSTS)[0](self, server)

    def add_route(
        self,
        path: str,
        handler: Callable[[HttpRequest], HttpResponse | Awaitable[HttpResponse]],
        *,
        methods: Iterable[str] = ("GET",),
        public: bool = False,
        tool: str | None = None,
        for_users: bool = False,
    ) -> None:
        """Serve `path`, which may have `{name}` parts, under `kota serve`.

        It is behind the gateway's auth, unless `public`: then the handler must verify callers itself.
        With `tool`, it is for the callers that may use that tool, and a request counts as one call of it.
        With `for_users`, it is for every caller who is a user, whatever their scope, and for no other.
        """
        if not path.startswith("/") or path.rstrip("/") in ("/mcp", "/health"):
            raise ValueError(f"{path}: a route begins with a slash, and is neither /mcp nor /health.")
        verbs = tuple(method.upper() for method in methods)
        reads = set(verbs) <= {"GET", "HEAD"}
        entry = Entry(kind="route", name=path, definition={}, handler=route_only, source=self.key, read_only=reads)

        async def respond(request: HttpRequest) -> HttpResponse:
            response: HttpResponse = await self._own.workers.run(handler, request)
            return response

        check_shape(handler, Callable, "add_route")
        self._add(ROUTES, Route(entry, verbs, public, tool, for_users, respond))

    def add_instructions(self, text: str) -> None:
        """Add a paragraph to the server instructions. It is left out where a tool that it names is not listed."""
        check_shape(text, str, "add_instructions")
        self._own.instructions.append(text)

    def add_lifespan(self, open_context: Callable[[], AbstractAsyncContextManager[object]]) -> None:
        """Have a context entered when the bundle starts, and left when it is disabled or the gateway stops."""
        check_shape(open_context, Callable, "add_lifespan")
        self._own.lifespans.append(open_context)

    def add_interceptor(
        self, interceptor: Interceptor, *, phase: Phase | None = None, order: float = 50, for_owner: bool = True
    ) -> None:
        """Have `async def interceptor(call, proceed)` run around the later phases of every call.

        The default `phase` is `decide` in a guard, and `prepare` in any other plugin. Within one phase, a lower `order`
        is further out. Without `for_owner` it is only for tokens and users, and costs the owner's calls nothing.
        """
        check_shape((interceptor, order), tuple[Callable[..., Any], int | float], "add_interceptor")
        check_arguments(interceptor, ("call", "proceed"), "add_interceptor")
        if phase not in (None, *get_args(Phase)):
            raise ValueError(f"add_interceptor: phase is one of {', '.join(get_args(Phase))}.")
        phase = phase or ("decide" if self._own.info.guard else "prepare")
        self._add(INTERCEPTORS, Stand(interceptor, phase, order, for_owner))

    def add_view(self, name: str, select: View) -> None:
        """Offer `--view NAME`. `select` picks what it lists from all the tools that the caller may use."""
        check_shape((name, select), tuple[str, Callable[..., Any]], "add_view")
        self._add(VIEWS, (name, select))

    def add_source(self, source: Source) -> None:
        """Add a supply of entries that change while the gateway runs; it shows them with `publish`."""
        check_shape(source, Source, "add_source")
        self._add(SOURCES, source)

    def add_authenticator(self, authenticator: Authenticator) -> None:
        """Accept more kinds of bearer token on HTTP."""
        check_shape(authenticator, Authenticator, "add_authenticator")
        self._add(AUTHENTICATORS, authenticator)

    def publish(self, group: str, entries: Iterable[Entry]) -> None:
        """Replace a group of entries in the catalog, at any time. Clients are told if a list changes."""
        after = list(entries)
        for entry in after:
            _check_entry(entry, "publish")
        before, self._own.published[group] = self._own.published.get(group, []), after
        self._registry.changed(self._own, before, after)

    def publish_for(self, user: Audience, group: str, entries: Iterable[Entry]) -> None:
        """The same for entries that only this user or connection has. None is the owner, with tokens of no user."""
        if isinstance(user, Connection) and user.is_closed:
            return
        after, groups = list(entries), self._own.private.setdefault(user, {})
        for entry in after:
            _check_entry(entry, "publish_for")
        before, groups[group] = groups.get(group, []), after
        if not any(groups.values()) and not isinstance(user, Connection):  # whose empty groups keep their places
            del self._own.private[user]
        if before or after:
            self._registry.changed_for(user, before, after)

    def provide(self, kind: Callable[..., object], service: object) -> None:
        """Offer `service` to other plugins, which ask for it with `gateway.service(kind)`."""
        self._own.services[kind] = service
        self._registry.changed(self._own)

    def settings(self, cls: type[T], *, fresh: bool = False) -> T:
        """An attrs class, filled from this bundle's table in `kota.toml` and from `KOTA_<KEY>_<FIELD>`.

        The file counts as it was at the start, unless `fresh`: that is for a plugin that watches it.
        """
        settings = self._host.settings
        if fresh:
            settings = settings.as_now()
            settings.refuse_misspelled([self.key] if self._own.info.guard else [], self.gateway.bundles.installed)
        else:
            self._own.settings_classes.append(cls)
        return settings.read(cls, self.key, strict=self._own.info.guard)

    def watch(self, path: Path, on_change: Callable[[], object]) -> None:
        """Call a plain or async function, on the event loop, after each edit of a file. Watch first, then read."""
        self._own.watches.append(Watch(path, on_change))

    @property
    def user(self) -> str | None:
        """Whose data and sign-ins this bundle must use now. None means the owner's, as always in a shared bundle."""
        return self.gateway.user_of(self.key)

    def reserve_for_owner(self) -> None:
        """Keep the bundle from users, unless it is shared. For one that works with the owner's files or devices."""
        if self.key not in self.gateway.shared_bundles:
            self._host.reserved.add(self.key)

    @property
    def is_marked(self) -> bool:
        """Whether the home says that this guard is in use: by `mark_configured`, or under `guards`."""
        is_named = self.key in self._host.locks.named_guards
        return is_named or (self.gateway.home / "guards" / self.key).exists()

    def mark_configured(self) -> None:
        """For a guard that is in use: note that in the home, so that KOTA will not start there without it."""
        mark = self.gateway.home / "guards" / self.key
        with contextlib.suppress(OSError):  # a read-only home can name it under `guards` in kota.toml
            mark.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            mark.touch()

    def mark_unavailable(self, reason: str | None) -> None:
        """Withdraw the bundle's tools, prompts and resources, saying what is missing. None brings them back."""
        changed = (reason is None) != (self._own.unavailable is None)
        self._own.unavailable = reason
        if changed:
            self._registry.changed(self._own, (), self._own.entries)

    def mark_available_to(self, user: str, is_available: bool) -> None:
        """Say whether a user has what `mark_unavailable` says is missing, and so keeps the tools."""
        if is_available != (user in self._own.available_to):
            self._own.available_to ^= {user}
            self._registry.changed_for(user, (), self._own.entries if self._own.unavailable else ())

    @overload
    async def run(self, function: Callable[P, Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T: ...
    @overload
    async def run(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T: ...
    async def run(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Await an async function, or run a blocking one on this bundle's own threads."""
        return await self._own.workers.run(partial(function, *args, **kwargs))

    def _add(self, hook: Hook[T], item: T) -> None:
        self._own.items[hook.name].append(item)
        self._registry.changed(self._own)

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
        self.add_entry(
            Entry(kind=kind, name=name, definition=definition, handler=handler, source=self.key, read_only=True)
        )


def _check_entry(entry: Entry, place: str) -> None:
    # A server may have thousands, so the common case is decided at once.
    if not (type(entry) is Tool and type(entry.name) is str and type(entry.definition) is dict):
        check_shape(entry, Entry, place)
    if entry.kind not in LIST_CHANGED or (entry.kind == "tool") != isinstance(entry, Tool):
        raise TypeError(f"{place}: {entry.name}: expected a Tool, or an Entry that is a prompt, resource or template.")
