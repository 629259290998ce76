"""One upstream server, supervised: started when needed, restarted with backoff, stopped when idle."""

import asyncio
import contextlib
import logging
import math
import os
import time
from collections.abc import Coroutine, Hashable, Iterator
from functools import partial
from typing import Any, Protocol

from attrs import evolve, frozen

from kota_core import (
    JSON,
    Call,
    Caller,
    ConfigError,
    Connection,
    Gateway,
    LinkError,
    NotConnected,
    ProtocolError,
    Secrets,
    ToolError,
    acting_as,
    printable,
    user_folder,
)
from kota_core.transport import working_for
from kota_core.wire import INTERNAL_ERROR, METHOD_NOT_FOUND
from kota_toolbox._config.credentials import secrets_in
from kota_toolbox._config.extensions import launch_steps
from kota_toolbox._config.servers import ServerConfig, fingerprint
from kota_toolbox._upstream.cache import Cache
from kota_toolbox._upstream.connecting import Attempt
from kota_toolbox._upstream.direct import DirectClient
from kota_toolbox._upstream.frames import Taps
from kota_toolbox._upstream.greeting import wants_credentials
from kota_toolbox._upstream.listing import LISTS
from kota_toolbox._upstream.log import ServerLog
from kota_toolbox._upstream.offer import Offer
from kota_toolbox._upstream.peer import Peer
from kota_toolbox._upstream.persona import Persona
from kota_toolbox._upstream.references import References
from kota_toolbox._upstream.resuming import forget_greeting
from kota_toolbox._upstream.roots import ClientRoots, Roots
from kota_toolbox._upstream.seats import NoSeat
from kota_toolbox._upstream.subscriptions import Subscriptions
from kota_toolbox._upstream.turns import Turns
from kota_toolbox._upstream.watching import MOST_FILES, changes, stamps_of

log = logging.getLogger("kota")

START_SECONDS = 60
_HEALTHY_SECONDS = 30
_LONGEST_BACKOFF_SECONDS = 30
# A call waits out a backoff up to this long; beyond, it fails at once and says when to come back.
_LONGEST_WAIT_SECONDS = 4
# The call for which it was started is about to reach it.
_JUST_STARTED_SECONDS = 1
_ERA_NAMES = {True: "stateless", False: "handshake"}


def backoff(failures: int) -> float:
    """Seconds before the next start, after this many failures in a row. One crash costs no wait."""
    return 0 if failures < 2 else float(min(_LONGEST_BACKOFF_SECONDS, 0.5 * 2 ** min(failures - 2, 10)))


def as_told_to(caller: Caller, failure: str) -> str:
    """A failure's first line says what happened. The rest quotes the server, which may quote anyone's call."""
    return failure if caller.permits is None else failure.partition("\n")[0]


@frozen
class Scope:
    """Whom a run is for: one user, one connection, the connections that are alike, or with none of these, everyone."""

    user: str | None = None
    connection: Connection | None = None
    shared: Hashable = None

    def is_congested(self) -> bool:
        return self.connection is not None and self.connection.is_congested


class Host(Protocol):
    """What a server needs of the workbench."""

    gateway: Gateway
    scope: Scope
    idle_seconds: float | None
    child_variables: dict[str, str]
    only_server: str | None
    client_roots: ClientRoots
    direct: DirectClient | None

    @property
    def connection(self) -> Connection | None:
        """The one whose variables and log its runs use."""

    @property
    def only_client(self) -> Call | None: ...
    async def make_room(self, server: "Server") -> None: ...
    def offer_changed(self, server: "Server", announce: str | None) -> None: ...
    def state_changed(self) -> None: ...
    def task_call(self, server: "Server", task_id: str) -> Call | None: ...
    def heard(self, server: "Server", method: str, params: JSON) -> bool: ...


class Server:
    def __init__(
        self,
        host: Host,
        config: ServerConfig,
        persona: Persona,
        *,
        predecessor: "Server | None" = None,
        main: "Server | None" = None,
    ) -> None:
        self.main = main or self
        """The run whose lists are in the catalog, if this is a copy for other roots."""
        self.persona = persona
        self.host = host
        self.config = config
        self.user = host.scope.user
        """Whose own run it is. None is the owner's, which everyone shares unless the config is personal."""
        self.missing: str | None = None
        """What its user must connect first, as its last start found."""
        self.log = ServerLog(host.gateway, config.label, self.user)
        cache_dir = user_folder(host.gateway.cache_dir, self.user)
        cache = Cache(cache_dir, fingerprint(config), persona.variant(config.options))
        is_cached = not (main or config.error or "watch" in config.options)  # which may be edited while nothing runs
        self.offer = Offer(self, cache if is_cached else None, self.warn, partial(host.offer_changed, self))
        self.roots = Roots(host.client_roots, self.spawn, self.gets_roots_of)
        self.subscriptions = Subscriptions(self)
        self.secrets = Secrets()
        """Those that it has been given."""
        self.references = References(host.gateway, self.secrets)
        self.one_at_a_time = asyncio.Lock()
        self.turns = Turns() if host.scope.shared else None
        self.last_error = config.error
        self.failures = 0
        self.calls = 0
        """In flight."""
        self.last_used = 0.0
        self.peers: dict[bool, Peer] = {}
        """By whether they are stateless. A remote server gets a link for each era that both it and clients speak."""
        self._local = False
        self._starting: asyncio.Task[None] | None = None
        self._started_at = self._retry_at = 0.0
        self._tasks: set[asyncio.Task[Any]] = set()
        self._closing: set[asyncio.Task[None]] = set()
        self._stopped = False
        self.gone = asyncio.Event()
        self.is_released = False
        """Whether the pool has let it go."""
        self._predecessor = predecessor
        self._watching: asyncio.Task[None] | None = None
        self._hurry_at = math.inf
        """When a restart stops waiting for the calls of the old process."""

    @property
    def state(self) -> str:
        if self.peers:
            return "running"
        return "starting" if self._starting else "failed" if self.config.error or self.failures else "stopped"

    @property
    def may_start(self) -> bool:
        return self.config.error is None and time.monotonic() >= self._retry_at

    @property
    def awaits_user(self) -> bool:
        """Whether it has not started for its user, whose credentials are missing or may be at fault."""
        return self.missing is not None or (self.user is not None and self.state == "failed")

    @property
    def idle_since(self) -> float | None:
        """None while it is needed."""
        is_awaited = self.last_used < self._started_at > time.monotonic() - _JUST_STARTED_SECONDS
        is_needed = self.calls or self.subscriptions.uris or self._starting or is_awaited
        return None if is_needed else max(self.last_used, self._started_at)

    @property
    def has_a_client(self) -> bool:
        """The resident's own runs, and a user's, only wait for one."""
        return self.host.connection is not None or not (self.user or self.host.gateway.process.is_resident)

    @property
    def instructions(self) -> str:
        """Its own, unless a filter holds them back."""
        return self.host.gateway.gate.vetted(self.config.name, self.offer.instructions)

    @property
    def follows_roots(self) -> bool:
        return self.persona.follows_roots(self.config.options)

    def gets_roots_of(self, call: Call) -> bool:
        """A shared run gets those that the client's own would."""
        is_lent = (
            not self.turns
            or "roots" in self.config.options
            or bool(call.caller.endpoint and call.caller.endpoint.server)
        )
        return is_lent and call.capabilities.get("roots") is not None

    @property
    def start_timeout(self) -> float:
        return float(self.config.options.get("startTimeout", math.inf if self.host.direct else START_SECONDS))

    @property
    def log_level(self) -> str | None:
        """What to ask it for. For several clients that is everything, which KOTA then filters for each."""
        return self.host.direct.log_level if self.host.direct else "debug"

    def error(self, problem: object) -> ToolError:
        secrets = self.host.gateway.secrets
        with acting_as(self.user):
            text = secrets.redact(self.secrets.withhold(printable(f"The server {self.config.name} {problem}")))
        # The later lines are from its log, and a server that all share may quote any user's call there.
        what, newline, quoted = text.partition("\n")
        return ToolError(what + newline + secrets.redact(quoted, all_users=True))

    def not_connected(self) -> NotConnected:
        return NotConnected(f"{self.config.name} needs an account of your own, or refuses the one that you connected.")

    def warn(self, problem: str) -> None:
        (self.host.gateway.warn if self.user is None else self.log.write)(str(self.error(problem)))

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Run something that ends when the server is stopped."""
        with self._as_its_own():
            task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    @contextlib.contextmanager
    def _as_its_own(self) -> Iterator[None]:
        """Not for whoever happens to start a server that all share, and not for nobody after an edit of the config."""
        connection = self.host.connection
        with acting_as(self.user), working_for(connection) if connection else contextlib.nullcontext():
            yield

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) and not isinstance(error, ToolError):
            log.error("A task of the server %s failed", self.config.name, exc_info=error)

    def running_peer(self, stateless: bool) -> Peer | None:
        """The link for a client of this era: one in the same era if it can be had, since then nothing is lost."""
        if peer := self.peers.get(stateless):
            return peer
        return self.peers.get(not stateless) if self._local or self._eras(stateless)[0] != stateless else None

    async def peer(self, stateless: bool) -> Peer:
        """The same, starting the server if need be. Raises `ToolError`."""
        for _ in range(3):
            if peer := self.running_peer(stateless):
                return peer
            if self.config.error:
                raise self.error(f"cannot start. {self.config.error}")
            if self._stopped:
                raise self.error("has just been stopped or reconfigured, so nothing was sent to it. Try again.")
            if self._starting is None:
                if (wait := self._retry_at - time.monotonic()) > _LONGEST_WAIT_SECONDS:
                    raise ToolError(f"{self.last_error}\nIt keeps failing. The next start is in {wait:.0f} s.")
                self._starting = self.spawn(self._start(stateless))
                self.host.state_changed()
            # Not awaited directly: a caller that gives up must not cancel the start for the others.
            await asyncio.wait([starting := self._starting])
            if not starting.cancelled():
                starting.result()
        raise ToolError(self.last_error or str(self.error("does not stay up.")))

    def call_between_calls(self, task_id: str | None) -> Call | None:
        """The way to a client, for a message that belongs to no request in flight."""
        return (self.host.task_call(self, task_id) if task_id else None) or self.host.only_client

    def keep_for_client(self, method: str, params: JSON) -> None:
        if self.host.direct:
            self.host.direct.keep(method, params)

    async def ask(self, peer: Peer, call: Call | None, method: str, params: JSON) -> JSON:
        """Answer a request of the server's."""
        if method == "roots/list" and not self.follows_roots:
            if (roots := self.config.options.get("roots")) is None:
                raise ProtocolError(METHOD_NOT_FOUND, "No roots are configured for this server in KOTA.")
            return {"roots": roots}
        if method == "roots/list" and not peer.stateless:
            return await self.roots.answer(peer, self._whose_roots(peer, call))
        if self.turns:
            self.turns.note_question(call)
        if call is None and self.host.direct:
            call = await self.host.direct.until_greeted()
        if call is None:
            problem = "KOTA cannot tell which client this is for: no call, or calls of several clients, are in flight."
            self.log.write(f"Refused {method}. {problem} Setting serial on the server avoids the latter.")
            raise ProtocolError(INTERNAL_ERROR, problem)
        if method == "roots/list" and not self.gets_roots_of(call):
            raise ProtocolError(METHOD_NOT_FOUND, "The client has no roots.")
        return await call.ask(method, params)

    def _whose_roots(self, peer: Peer, cause: Call | None) -> Call | None:
        """Between calls, those of the client that it was last wanted for, which may be waiting for it to start."""
        is_in_flight = any(request.call is cause for request in peer.requests.values())
        return cause if cause and is_in_flight else self.roots.latest or cause

    def heard(self, peer: Peer, method: str, params: JSON) -> bool:
        """Take a notification that belongs to no call. False if it is not one of those."""
        if changed := [key for key, (_, kind, _) in LISTS.items() if method == f"notifications/{kind}/list_changed"]:
            self.offer.refresh_soon(peer, changed, method)
            return True
        return self.subscriptions.heard(peer, method) or self.host.heard(self, method, params)

    def lost(self, peer: Peer, error: LinkError) -> None:
        """A link has gone of its own accord."""
        if self.peers.get(peer.stateless) is peer:
            del self.peers[peer.stateless]
            if not error.expired:
                self.failures *= time.monotonic() - self._started_at < _HEALTHY_SECONDS
                self._record_failure(error)
                self._note("server ended", str(self.last_error).partition("\n")[0])
            self.subscriptions.lost(peer)
        self._close(peer, error)

    def retire(self, peer: Peer) -> None:
        """Send no more on a link whose session has expired, and let the requests on it find that out themselves."""

        async def close_when_quiet() -> None:
            try:
                while any(request.call for request in peer.requests.values()):
                    await asyncio.sleep(0.05)
            finally:
                self._close(peer, LinkError("ended its session."))

        if self.peers.get(peer.stateless) is peer:
            del self.peers[peer.stateless]
            self.subscriptions.lost(peer)
            self.spawn(close_when_quiet())

    def rest(self, why: str) -> None:
        """Close its links. The next call starts it again."""
        for peer in self.peers.values():
            self.log.write(f"Stopped: {why}")
            self._close(peer, LinkError(f"was stopped: {why}"))
        self.peers.clear()
        self.host.state_changed()

    async def restart(self, why: str, patience: float = math.inf) -> None:
        """Calls in flight get this long to finish. New ones wait for the new process. Raises `ToolError`."""

        async def close_when_quiet(peer: Peer) -> None:
            while peer.has_calls and time.monotonic() < self._hurry_at and not self._stopped:
                await asyncio.sleep(0.02)
            await self._close(peer, LinkError(f"was restarted: {why}"))

        self._hurry_at = min(self._hurry_at, time.monotonic() + patience)
        if self._starting:  # it may have read the old code
            await asyncio.wait([self._starting])
        was_running, eras = self.state != "stopped", list(self.peers) or [False]
        self.log.write(f"Restarting: {why}")
        while self.peers:
            peer = self.peers.popitem()[1]
            self._closing.add(task := asyncio.create_task(close_when_quiet(peer)))
            task.add_done_callback(self._closing.discard)
            self.subscriptions.lost(peer)
        self.failures, self._retry_at = 0, 0.0
        self.offer.forget_what_worked()
        try:
            await self.peer(eras[0])
        finally:
            self._hurry_at = math.inf
        self.last_error = None
        if was_running:
            self._note("server restarted", f"{self.config.name}: {why}")
        elif not self.calls and not self.offer.may_push:
            self.rest("it was started only to list its tools.")

    async def _begin_watching(self) -> None:
        async def keep_watching() -> None:
            async for path in changes(look, seen):
                with contextlib.suppress(ToolError):  # the next edit may mend it
                    await self.restart(f"{path} has changed.")

        folder = self.persona.launch_options(self.config.options).get("cwd") or os.getcwd()
        look = partial(stamps_of, self.config.options["watch"], folder)
        if not 0 < len(seen := await asyncio.to_thread(look)) < MOST_FILES:
            problem = (
                f"more than {MOST_FILES:,} files, of which the rest is ignored" if seen else f"no file in {folder}"
            )
            self.warn(f"watches {problem}. Correct {self.config.place}.watch.")
        self._watching = self.spawn(keep_watching())

    def _note(self, what: str, details: str) -> None:
        own = self.host.scope.connection
        with acting_as(self.user):
            self.host.gateway.process.happened(what, details, own.session if own else None)

    async def rested(self) -> None:
        if self._closing:
            await asyncio.wait(self._closing)

    async def stop(self, why: str) -> None:
        self._stopped, self._predecessor = True, None
        for task in self._tasks:
            task.cancel()
        self.rest(why)
        if self._tasks:
            await asyncio.wait(self._tasks)
        await self.rested()
        self.gone.set()

    def _close(self, peer: Peer, error: LinkError) -> asyncio.Task[None]:
        forget_greeting(self.host.scope.connection, self.config.name, peer)
        with self._as_its_own():
            task = asyncio.create_task(peer.close(error))
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)
        return task

    def forget_failures(self) -> None:
        """The owner has mended their cause, so the next call need not wait."""
        if self.user is None and self.state == "failed" and not self.config.error:
            self.failures, self._retry_at, self.last_error = 0, 0.0, None
            self.host.state_changed()

    def _record_failure(self, problem: object) -> None:
        self.failures += 1
        self._retry_at = time.monotonic() + backoff(self.failures)
        self.last_error = str(self.error(problem))
        self.log.write(self.last_error.partition("\n")[0])
        if self.user is None:
            log.warning("%s", self.last_error)
        else:  # what the server said may be the user's own
            log.warning("The server %s failed for the user %s. See `kota logs --user`.", self.config.name, self.user)
        self.host.state_changed()

    def _eras(self, stateless: bool) -> list[bool]:
        """The eras to try for a client of this one, in order."""
        if pinned := self.config.options.get("era"):
            return [pinned == "stateless"]
        refused = self.offer.eras.get(_ERA_NAMES[stateless]) is False
        return [not stateless, stateless] if refused else [stateless, not stateless]

    async def _start(self, stateless: bool) -> None:
        peer, eras = None, dict(self.offer.eras)
        try:
            await asyncio.sleep(self._retry_at - time.monotonic())
            # The old process may hold a lock or a port.
            if self._predecessor and self._predecessor.is_released:
                await self._predecessor.gone.wait()
            self._predecessor = None
            await self.rested()
            if "watch" in self.config.options and self._watching is None:
                await self._begin_watching()
            async with asyncio.timeout(self.start_timeout):
                peer = await self._connect(stateless)
                if peer.stateless not in self.peers:
                    await self.subscriptions.started(peer)
                    await self.offer.learn(peer)
            if peer.failure:
                raise peer.failure
            if self.peers.setdefault(peer.stateless, peer) is peer:
                self._started_at, self.missing = time.monotonic(), None
                self.log.write(f"Started, in the {_ERA_NAMES[peer.stateless]} era.")
                self.spawn(self._rest_when_idle(peer))
                peer = None
        except Exception as error:
            self.offer.eras = eras  # the probe may have failed only for want of a sign-in
            if isinstance(error, NoSeat):
                raise self.error(error) from None
            if self.user is not None and (isinstance(error, NotConnected) or wants_credentials(error)):
                raise self._note_missing(error if isinstance(error, NotConnected) else self.not_connected()) from None
            self._record_failure(self._explain(error))
            raise ToolError(self.last_error) from None
        finally:
            self._starting = None
            if peer:
                self._close(peer, LinkError("was not needed."))
            self.host.state_changed()

    def _note_missing(self, error: NotConnected) -> NotConnected:
        """It is no failure, so the start after the user has connected waits out no backoff."""
        was_known, self.missing = self.missing is not None, str(error)
        if not was_known:
            self.host.offer_changed(self, None)
        return error

    def _write_log(self, text: str) -> None:
        self.log.write(self.secrets.withhold(printable(text)))

    def _explain(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            hint = f"See `kota logs {self.config.name}`, or raise its startTimeout."
            return f"timed out: it did not start within {self.start_timeout:g} s. {hint}"
        if isinstance(error, ConfigError):
            return f"cannot start. {self.config.place}.{error}"
        if isinstance(error, ProtocolError):
            return f"refused to list its tools: {error} (code {error.code})."
        return str(error) if isinstance(error, LinkError) else f"failed to start: {type(error).__name__}: {error}"

    async def _connect(self, stateless: bool) -> Peer:
        self.references = References(self.host.gateway, self.secrets)  # a changed secret holds from the next start
        steps, order = launch_steps(self.host.gateway, self.config), self._eras(stateless)
        options = await self.references.fill(self.config, self.config.options)
        await self.host.make_room(self)
        variables = {**options.get("env", {}), **self.host.child_variables}
        usual = {"endDetached": self.host.only_server is None}  # a client by itself would leave them running
        # A project gets the variables that it was allowed, and not all that its client has.
        persona = evolve(self.persona, variables=()) if self.config.project else self.persona
        program_options = {**usual, **persona.launch_options(options), "env": variables}
        for secret in secrets_in(persona.launch_options(self.config.options), self.config.environ):
            self.secrets.add(secret)
        for step in steps:
            program_options = await asyncio.to_thread(step, self.config, program_options)
        attempt = Attempt(
            name=self.config.name,
            options=options,
            program_options=program_options,
            eras=order,
            habits=self.offer.habits,
            timeout=self.start_timeout,
            new_peer=partial(self._new_peer, options),
            discard=self._close,
            environ=self.config.environ,
            is_congested=self.host.scope.is_congested,
            connection=self.host.scope.connection,
        )
        if not self.peers:
            self.roots.reset()
        peer = await attempt.connect(self.host.gateway.collect("kota_connectors"))
        self._local = peer.is_local
        self.offer.eras |= {_ERA_NAMES[order[0]]: False, _ERA_NAMES[peer.stateless]: True}
        return peer

    def _new_peer(self, options: JSON) -> Peer:
        tap = self.host.gateway.service(Taps).of(self.config.label, self.user)
        peer = Peer(self, self._write_log, self.secrets, self.persona, self.persona.offered(options), tap)
        peer.is_shared = self.turns is not None
        return peer

    async def _rest_when_idle(self, peer: Peer) -> None:
        while not peer.failure:
            idle = self.config.options.get("idleTimeout") or self.host.idle_seconds
            await asyncio.sleep(min(idle / 4, 1) if idle else 1)
            quiet = time.monotonic() - max(self.last_used, self._started_at)
            if idle and quiet >= idle and not self.calls and not self.subscriptions.uris and not peer.failure:
                self.rest(f"it was idle for {idle:g} s.")
