"""Who is calling: a client's session, and each of its connections."""

import contextlib
import logging
import os
import time
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from attrs import field, frozen

from kota_core._api.callers import Endpoint
from kota_core._api.environment import Environment
from kota_core._api.programs import Programs
from kota_core._base.json import JSON

log = logging.getLogger("kota")

T = TypeVar("T")


@frozen(kw_only=True)
class Origin:
    """Where a connection comes from. Give a folder and variables only for a client of the owner's, on this machine."""

    folder: Path | None = None
    """Where its client works, and so where that client's servers run."""
    environ: dict[str, str] | None = field(default=None, repr=False)
    """Its client's variables. With them it gets servers of its own, and without them the gateway's."""
    client: Hashable = None
    """Connections that have the same, such as the id of their client's process, are one session."""
    pid: int | None = None
    """The process that its client has started for it."""
    programs: Programs | None = field(default=None, repr=False)
    """Has that process start its servers. Without this, the gateway starts them."""


class Lifetime:
    """What a session and a connection share."""

    __slots__ = ("__weakref__", "_closers", "_state", "is_closed")

    def __init__(self) -> None:
        self.is_closed = False
        """True once it has ended."""
        self._state: dict[object, Any] = {}
        self._closers: list[Callable[[], object]] = []

    def state(self, kind: Callable[[], T]) -> T:
        """What a plugin keeps here: the one object of this class, which is made on first use."""
        if kind not in self._state:
            self._state.setdefault(kind, kind())
        found: T = self._state[kind]
        return found

    def on_close(self, listener: Callable[[], object]) -> None:
        """Have a plain function called when it ends."""
        if self.is_closed:
            listener()
        else:
            self._closers.append(listener)

    def close(self) -> None:
        """End it. That is for the transport to do."""
        self.is_closed = True
        while self._closers:
            try:
                self._closers.pop()()
            except Exception:
                log.exception("A plugin failed as a session ended")
        self._state.clear()


class Session(Lifetime):
    """One run of one AI client, across all its connections. It is `call.session`."""

    __slots__ = ("capabilities", "client_info", "connections", "environ", "folder", "id", "marks", "started")

    def __init__(self, folder: Path | None, environ: Environment) -> None:
        super().__init__()
        self.id = os.urandom(8).hex()
        """Tells it from every other."""
        self.started = time.time()
        """In seconds since 1970."""
        self.folder = folder
        """Where its client works. None if that is on another machine."""
        self.environ = environ
        """The variables of its first connection."""
        self.client_info: JSON = {}
        """The `name` and `version` that its client last gave. Nothing checks them."""
        self.capabilities: JSON = {}
        """What its client last said that it can do."""
        self.connections: set[Connection] = set()
        """Those that are open. A client has one for each of its entries."""
        self.marks: set[str] = set()
        """Labels that plugins put on it, for rules to read."""


class Connection(Lifetime):
    """One of a session's ways in: a pair of streams, a session on HTTP, or one stateless HTTP request."""

    __slots__ = (
        "capabilities",
        "client_info",
        "endpoint",
        "environ",
        "has_own_servers",
        "is_congested",
        "is_hurried",
        "kept",
        "linger",
        "on_keep",
        "origin",
        "session",
    )

    def __init__(self, session: Session, origin: Origin, environ: Environment, endpoint: Endpoint | None) -> None:
        super().__init__()
        self.session = session
        """The one that it is a part of."""
        self.origin = origin
        """Where it comes from."""
        self.environ = environ
        """Its client's variables over `.env`. For a client that gave none, the gateway's."""
        self.endpoint = endpoint
        """What its client has chosen to see."""
        self.client_info: JSON = {}
        """The `name` and `version` that its client gave."""
        self.capabilities: JSON = {}
        """What its client says that it can do."""
        self.is_congested = False
        """True while its client is not reading. Whatever produces for it alone should then wait."""
        self.is_hurried = False
        """True once its client has sent a signal, and so will not wait long for its servers to end."""
        self.has_own_servers = origin.environ is not None
        """Whether it gets what a gateway of its own would give it. If not, it shares the gateway's servers."""
        self.linger = 0.0
        """Seconds that the servers which it shares, and a resident gateway, stay after it has closed."""
        self.kept: JSON = {}
        """What `keep` was given, here or by the gateway that had this client before."""
        self.on_keep: Callable[[], object] = bool
        """For the transport, which saves `kept`."""

    @property
    def is_direct(self) -> bool:
        """Whether it stands for a direct link to one server, as under `--server`. Its client then sets the limits."""
        return self.has_own_servers and self.endpoint is not None and self.endpoint.server is not None

    def keep(self, key: str, value: Any) -> None:
        """Note a small JSON value for the gateway that takes this client over if this one ends. None removes it."""
        if self.kept.get(key) != value:
            self.kept = {name: each for name, each in (self.kept | {key: value}).items() if each is not None}
            self.on_keep()


serving: ContextVar[Connection] = ContextVar("connection")
_sole: Connection | None = None


def serve_only(connection: Connection) -> None:
    """In a process with one client, all work is for that one: also on a thread that has not copied the context."""
    global _sole
    _sole = connection


@contextlib.contextmanager
def working_for(connection: Connection) -> Iterator[None]:
    """Make this the `current_connection()`, also of the tasks that are started meanwhile."""
    token = serving.set(connection)
    try:
        yield
    finally:
        serving.reset(token)


def current_connection() -> Connection | None:
    """The one for which the running code works. It follows a request into its tasks and threads."""
    return serving.get(_sole)
