"""One upstream server, supervised: started when needed, restarted with backoff, stopped when idle."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from typing import Any, Protocol

from kota_core import JSON, Call, ConfigError, Connector, Gateway, LinkError, ProtocolError, ServerSpec, ToolError
from kota_toolbox._codes import INTERNAL_ERROR, METHOD_NOT_FOUND
from kota_toolbox._config import ServerConfig
from kota_toolbox._greeting import greet
from kota_toolbox._listing import LISTS
from kota_toolbox._log import ServerLog
from kota_toolbox._offer import Offer
from kota_toolbox._peer import Peer
from kota_toolbox._subscriptions import Subscriptions

log = logging.getLogger("kota")

START_SECONDS = 60
MESSAGE_BYTES = 64 << 20
_HEALTHY_SECONDS = 30
_LONGEST_BACKOFF_SECONDS = 30
# A call waits out a backoff up to this long; beyond, it fails at once and says when to come back.
_LONGEST_WAIT_SECONDS = 4
_ERA_NAMES = {True: "stateless", False: "handshake"}


def backoff(failures: int) -> float:
    """Seconds before the next start, after this many failures in a row. One crash costs no wait."""
    return 0 if failures < 2 else float(min(_LONGEST_BACKOFF_SECONDS, 0.5 * 2 ** min(failures - 2, 10)))


class Host(Protocol):
    """What a server needs of the workbench."""

    gateway: Gateway
    child_variables: dict[str, str]
    only_client: Call | None

    def offer_changed(self, server: "Server", announce: str | None) -> None: ...
    def state_changed(self) -> None: ...
    def task_call(self, server: "Server", task_id: str) -> Call | None: ...
    def heard(self, server: "Server", method: str, params: JSON) -> bool: ...


class Server:
    def __init__(self, host: Host, config: ServerConfig, predecessor: "Server | None" = None) -> None:
        self.host = host
        self.config = config
        self.log = ServerLog(host.gateway, config.name)
        self.offer = Offer(self)
        self.subscriptions = Subscriptions(self)
        self.one_at_a_time = asyncio.Lock()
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
        self._gone = asyncio.Event()
        self._predecessor_gone = predecessor._gone if predecessor else None
        if predecessor and not config.error:
            self.subscriptions.take_over(predecessor.subscriptions)

    @property
    def state(self) -> str:
        if self.peers:
            return "running"
        return "starting" if self._starting else "failed" if self.config.error or self.failures else "stopped"

    @property
    def may_start(self) -> bool:
        return self.config.error is None and time.monotonic() >= self._retry_at

    @property
    def has_roots(self) -> bool:
        return "roots" in self.config.options

    @property
    def only_client(self) -> Call | None:
        return self.host.only_client

    @property
    def start_timeout(self) -> float:
        return float(self.config.options.get("startTimeout", START_SECONDS))

    def error(self, problem: object) -> ToolError:
        return ToolError(self.host.gateway.secrets.redact(f"The server {self.config.name} {problem}"))

    def warn(self, problem: str) -> None:
        self.host.gateway.warn(str(self.error(problem)))

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Run something that ends when the server is stopped."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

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
            if self.config.error or self._stopped:
                raise self.error(f"cannot start. {self.config.error or 'It was stopped or reconfigured.'}")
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

    async def ask(self, call: Call | None, method: str, params: JSON) -> JSON:
        """Answer a request of the server's."""
        roots = self.config.options.get("roots")
        if method == "roots/list" and roots != "client":
            if roots is None:
                raise ProtocolError(METHOD_NOT_FOUND, "No roots are configured for this server in KOTA.")
            return {"roots": roots}
        if call is None:
            problem = "KOTA cannot tell which client this is for: no call, or calls of several clients, are in flight."
            self.log.write(f"Refused {method}. {problem} Setting serial on the server avoids the latter.")
            raise ProtocolError(INTERNAL_ERROR, problem)
        return await call.ask(method, params)

    def heard(self, peer: Peer, method: str, params: JSON) -> bool:
        """Take a notification that belongs to no call. False if it is not one of those."""
        if method.endswith("/list_changed"):
            changed = [key for key, (_, capability, _) in LISTS.items() if capability == method.split("/")[-2]]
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

    async def stop(self, why: str) -> None:
        self._stopped = True
        for task in self._tasks:
            task.cancel()
        self.rest(why)
        if self._tasks:
            await asyncio.wait(self._tasks)
        if self._closing:
            await asyncio.wait(self._closing)
        self._gone.set()

    def _close(self, peer: Peer, error: LinkError) -> None:
        task = asyncio.create_task(peer.close(error))
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)

    def _record_failure(self, problem: object) -> None:
        self.failures += 1
        self._retry_at = time.monotonic() + backoff(self.failures)
        self.last_error = str(self.error(problem))
        self.log.write(self.last_error.partition("\n")[0])
        log.warning("%s", self.last_error)
        self.host.state_changed()

    def _eras(self, stateless: bool) -> list[bool]:
        """The eras to try for a client of this one, in order."""
        if pinned := self.config.options.get("era"):
            return [pinned == "stateless"]
        refused = self.offer.eras.get(_ERA_NAMES[stateless]) is False
        return [not stateless, stateless] if refused else [stateless, not stateless]

    async def _start(self, stateless: bool) -> None:
        peer = None
        try:
            await asyncio.sleep(self._retry_at - time.monotonic())
            # The old process may hold a lock or a port.
            if self._predecessor_gone:
                await self._predecessor_gone.wait()
            if self._closing:
                await asyncio.wait(self._closing)
            async with asyncio.timeout(self.start_timeout):
                peer = await self._connect(stateless)
                if peer.stateless not in self.peers:
                    await self.subscriptions.started(peer)
                    await self.offer.learn(peer)
            if peer.failure:
                raise peer.failure
            if self.peers.setdefault(peer.stateless, peer) is peer:
                self._started_at = time.monotonic()
                self.log.write(f"Started, in the {_ERA_NAMES[peer.stateless]} era.")
                self.spawn(self._rest_when_idle(peer))
                peer = None
        except Exception as error:
            self._record_failure(self._explain(error))
            raise ToolError(self.last_error) from None
        finally:
            self._starting = None
            if peer:
                self._close(peer, LinkError("was not needed."))
            self.host.state_changed()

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
        connectors = {kind: each for each in self.host.gateway.collect("kota_connectors") for kind in each.types}
        errors = []
        for kind in (kind for kind in self.config._types if kind in connectors):
            try:
                return await self._connect_with(connectors[kind], stateless)
            except LinkError as error:
                errors.append(error)
        known = ", ".join(connectors) or "none"
        missing = f"type: no enabled connector serves {self.config._types[0]} (there are: {known}). Install its plugin."
        raise errors[0] if errors else ConfigError(missing)

    async def _connect_with(self, connector: Connector, stateless: bool) -> Peer:
        self._local, eras = connector.local, self._eras(stateless)
        try:
            await self._open(connector, peer := Peer(self), eras)
        except LinkError:
            if eras != [True, False] or not connector.local:
                raise
            # Some older servers exit on the probe.
            await self._open(connector, peer := Peer(self), [False])
        self.offer.eras |= {_ERA_NAMES[eras[0]]: False, _ERA_NAMES[peer.stateless]: True}
        return peer

    async def _open(self, connector: Connector, peer: Peer, eras: list[bool]) -> None:
        options = dict(self.config.options)
        if connector.local:
            options["env"] = {**options.get("env", {}), **self.host.child_variables}
        limit = options.get("maxMessageBytes", MESSAGE_BYTES)
        spec = ServerSpec(name=self.config.name, options=options, max_message_bytes=limit)
        peer.link = await connector.connect(spec, peer)
        try:
            await greet(peer, eras, roots=self.has_roots, timeout=self.start_timeout + 1)
        except BaseException:
            self._close(peer, LinkError("failed to start."))
            raise

    async def _rest_when_idle(self, peer: Peer) -> None:
        while not peer.failure:
            idle = self.config.options.get("idleTimeout")
            await asyncio.sleep(min(idle / 4, 1) if idle else 1)
            quiet = time.monotonic() - max(self.last_used, self._started_at)
            if idle and quiet >= idle and not self.calls and not self.subscriptions.uris and not peer.failure:
                self.rest(f"it was idle for {idle:g} s.")
