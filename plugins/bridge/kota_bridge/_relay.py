"""Carrying one client's messages to a gateway, across restarts of that gateway."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from kota_bridge._session import Session
from kota_bridge._targets import Address
from kota_core import JSON, Connector, Gateway, KotaError, LinkError, ServerSpec, wire

log = logging.getLogger("kota")

MAX_MESSAGE_BYTES = 64 << 20
_RETRY_SECONDS = (0, 0.1, 0.5)
_LASTING = ("initialize", "logging/setLevel", "resources/subscribe")


class Relay:
    def __init__(
        self, gateway: Gateway, address: Address, query: Mapping[str, str], emit: Callable[[JSON], None]
    ) -> None:
        self._gateway, self._address, self._query, self._emit = gateway, address, query, emit
        self._session: Session | None = None
        self._finishing: set[Session] = set()
        self._opening = asyncio.Lock()
        self._requests: dict[Any, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._lasting: dict[tuple[str, str], JSON] = {}
        """The requests that set a handshake-era session up, to send again on a new one."""

    def take(self, message: JSON) -> None:
        """A message from the client."""
        if message.get("method") == "notifications/cancelled":
            if task := self._requests.pop(repr(message.get("params", {}).get("requestId")), None):
                task.cancel()
        elif "method" in message and "id" in message:
            self._requests[repr(message["id"])] = self._spawn(self._ask(message))
        elif "method" in message:
            self._spawn(self._tell(message))
        else:
            for session in filter(None, {self._session, *self._finishing}):
                with contextlib.suppress(KotaError):
                    session.answer(message)

    async def close(self, patience: float) -> None:
        if self._requests and patience:
            await asyncio.wait(self._requests.values(), timeout=patience)
        for task in self._tasks:
            task.cancel()
        await asyncio.sleep(0)
        if self._session and not self._session.has_ended:
            await self._session.link.close()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    async def _ask(self, message: JSON) -> None:
        try:
            response = await self._send(message)
            if "result" in response:
                self._remember(message)
        except KotaError as error:
            text = self._gateway.secrets.redact(f"The gateway {error}" if isinstance(error, LinkError) else str(error))
            if "HTTP 401" in text:
                text = "The gateway refused this client (HTTP 401). Set MCP_AUTH_TOKEN to a token that it accepts."
            log.warning("%s", text)
            response = {"jsonrpc": "2.0", "id": message["id"], "error": {"code": wire.INTERNAL_ERROR, "message": text}}
        self._requests.pop(repr(message["id"]), None)
        self._emit(response)

    async def _send(self, message: JSON) -> JSON:
        """A request is sent again only if the gateway certainly did not act on it."""
        pauses = list(_RETRY_SECONDS)
        while True:
            session = await self._open()
            try:
                return await session.request(message)
            except LinkError as error:
                if error.expired:
                    session.closed()
                if error.delivered or not pauses or "HTTP 4" in str(error):
                    raise
            await asyncio.sleep(pauses.pop(0))

    async def _tell(self, message: JSON) -> None:
        # A notification belongs to its session, and means nothing to a later one.
        with contextlib.suppress(KotaError):
            async with self._opening:
                if self._session:
                    self._session.tell(message)

    def _remember(self, message: JSON) -> None:
        uri = str(message.get("params", {}).get("uri"))
        if message["method"] in _LASTING:
            self._lasting[message["method"], uri] = message
        elif message["method"] == "resources/unsubscribe":
            self._lasting.pop(("resources/subscribe", uri), None)

    async def _open(self) -> Session:
        async with self._opening:
            if self._session is None or self._session.has_ended:
                self._session = await self._connect()
            return self._session

    async def _connect(self) -> Session:
        session = Session(self._emit, self._retire)
        address = self._address
        options: JSON = {"url": address.with_query(self._query)}
        options["headers"] = {"Authorization": f"Bearer {address.token}"} if address.token else {}
        connectors: list[Connector] = self._gateway.collect("kota_connectors")
        connector = next(each for each in connectors if "http" in each.types)
        spec = ServerSpec(
            name="gateway", options=options, max_message_bytes=MAX_MESSAGE_BYTES, environ=self._gateway.environ
        )
        session.link = await connector.connect(spec, session)
        try:
            for message in list(self._lasting.values()):
                await session.request(message)
                if message["method"] == "initialize":
                    session.tell({"jsonrpc": "2.0", "method": "notifications/initialized"})
        except BaseException:
            session.closed()
            raise
        for kind in ("tools", "prompts", "resources") if self._lasting else ():
            self._emit({"jsonrpc": "2.0", "method": f"notifications/{kind}/list_changed"})
        return session

    def _retire(self, session: Session) -> None:
        if hasattr(session, "link"):
            self._finishing.add(session)
            self._spawn(session.finish()).add_done_callback(lambda _: self._finishing.discard(session))
