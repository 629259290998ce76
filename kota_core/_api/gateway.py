"""The gateway, as plugins see it."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, Protocol, Self, TypeAlias, TypeVar, overload

from kota_core._api.callers import OWNER, Caller, Endpoint
from kota_core._api.entries import Entry
from kota_core._api.environment import Environment
from kota_core._api.filters import Tools
from kota_core._api.gate import ToolGateController
from kota_core._api.hooks import Hook
from kota_core._api.plugins import Bundles
from kota_core._api.process import Process
from kota_core._api.sessions import Connection, Origin
from kota_core._api.transport import OpenConnection
from kota_core._base.json import JSON
from kota_core._base.secrets import Secrets

T = TypeVar("T")

Audience: TypeAlias = str | Connection | None
"""A user, one connection, or None for the owner."""


class Gateway(Protocol):
    """One home, its plugins, and the catalog that they make. `async with` starts it."""

    home: Path
    """The folder of its config and data."""
    environ: Environment
    """The variables of its process, over `.env` in the home. A client's own are `call.connection.environ`."""
    timezone: str | None
    """The name of the user's time zone, if one is configured."""
    shared_bundles: frozenset[str]
    """The bundles in which every user works with the owner's data and sign-ins."""
    secrets: Secrets
    """Masks the secrets that it knows."""
    gate: ToolGateController
    """Decides access."""
    bundles: Bundles
    """Lists and switches plugins."""
    process: Process
    """Facts about this run."""

    @property
    def cache_dir(self) -> Path:
        """For what can be made again. It may not exist yet."""

    @property
    def log_dir(self) -> Path:
        """For logs. It may not exist yet."""

    @property
    def catalog(self) -> Tools:
        """Every tool known to the current user and connection, denied ones too. A new object after each change."""

    def tools(self, caller: Caller = OWNER) -> Tools:
        """Every known tool that this caller may use, listed or not. Asks no server."""

    async def call(self, name: str, arguments: JSON | None = None, *, caller: Caller = OWNER) -> JSON:
        """Call a tool. Returns its result in wire form, or raises `ProtocolError`.

        Within another call, this one has that as its `parent`, and the same session.
        """

    async def request(
        self, method: str, params: JSON, *, caller: Caller = OWNER, client: str = "", entry: Entry | None = None
    ) -> JSON:
        """The same for any request, such as `resources/read` or `tools/list`.

        `client` names a program that asks, for the history. An `entry` is run in place of what `params` names.
        """

    async def discover(self, timeout: float, caller: Caller = OWNER) -> list[str]:
        """Have every source learn its tools, in closed toolboxes too. Returns what was not done in time."""

    async def read_sections(self, caller: Caller = OWNER, *, deadline: float = 2) -> JSON:
        """Read all sections at once. Empty ones are left out; failed and late ones are named in `unavailable`."""

    @overload
    def collect(self, hook: Hook[T]) -> list[T]: ...
    @overload
    def collect(self, hook: str) -> list[Any]: ...
    def collect(self, hook: Hook[Any] | str) -> list[Any]:
        """All that the enabled plugins return from a hook. Give its name if you must not import who declares it.

        Collect when you need the items, not while you register: plugins come and go. Code that works for a user gets
        none from the owner's own bundles.
        """

    def find_service(self, kind: Callable[..., T]) -> T | None:
        """The service that an enabled plugin provides for this type, if any."""

    def service(self, kind: Callable[..., T]) -> T:
        """The service for this type. Depend on its package, so that it loads before your plugin."""

    def user_of(self, bundle: str) -> str | None:
        """Whose data and sign-ins a bundle must use now. None means the owner's, as always in a shared bundle."""

    def notify(
        self,
        method: str,
        params: JSON | None = None,
        *,
        source: str | None = None,
        users: Collection[Audience] | None = None,
    ) -> None:
        """Announce a list change, or `notifications/resources/updated`, to the clients that listen for it.

        `source` names the server that it is about, so that a client which does not use that is spared it.
        With `users`, only those users' clients and those connections hear it; None among them is the owner.
        """

    def warn(self, message: str) -> None:
        """Log something that the operator should mend, once, and keep it in `process.warnings`."""

    def connect(self, origin: Origin, endpoint: Endpoint | None, push: Callable[[JSON], bool]) -> OpenConnection:
        """The entrance of every transport. `push` sends a message that belongs to no request, or returns False."""

    async def serve_stream(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        options: Mapping[str, str],
        origin: Origin | None = None,
    ) -> None:
        """Serve a client as `kota stdio` would, until it leaves. It acts as the owner, so you must have checked it.

        `options` are as in the query of `/mcp`.
        """

    async def apply_edits(self) -> None:
        """Look at the files that it watches now, and not a moment later."""

    async def drain(self, seconds: float) -> None:
        """Give the clients' calls in flight this long, and end the rest."""

    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, *_: object) -> None: ...
