"""Opening a link to a server: by which connector, and in which era."""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from attrs import frozen

from kota_core import JSON, ConfigError, Connection, Connector, LinkError, ServerSpec, wire
from kota_toolbox._upstream.greeting import HandshakeRefused, greet, wants_credentials
from kota_toolbox._upstream.peer import Peer
from kota_toolbox._upstream.resuming import keep_greeting, take_greeting, was_running
from kota_toolbox._upstream.revisions import next_revision

MESSAGE_BYTES = 64 << 20


def connector_types(options: Mapping[str, Any]) -> tuple[str, ...]:
    """The connectors to try, in order."""
    if "type" in options or "url" not in options:
        return (options.get("type", "stdio"),)
    return ("sse", "http") if options["url"].partition("?")[0].rstrip("/").endswith("/sse") else ("http", "sse")


@frozen(kw_only=True)
class Attempt:
    """One try at connecting."""

    name: str
    options: Mapping[str, Any]
    program_options: JSON
    """The same, as a connector that starts a program gets them."""
    eras: list[bool]
    """Those to try, in order; True is the stateless one."""
    habits: dict[str, str]
    """What has worked before: the connector's `type`, and the `revision` of a plainer handshake. It is updated."""
    timeout: float
    new_peer: Callable[[], Peer]
    discard: Callable[[Peer, LinkError], asyncio.Task[None]]
    environ: Mapping[str, str]
    is_congested: Callable[[], bool]
    connection: Connection | None

    async def connect(self, connectors: list[Connector]) -> Peer:
        """A greeted link."""
        by_type = {kind: each for each in connectors for kind in each.types}
        wanted, errors = connector_types(self.options), []
        for kind in sorted(filter(by_type.__contains__, wanted), key=lambda kind: kind != self.habits.get("type")):
            try:
                peer = await self._offer_less_until_taken(by_type[kind])
            except LinkError as error:
                errors.append(error)
            else:
                self.habits["type"] = kind
                return peer
        known = ", ".join(by_type) or "none"
        missing = f"type: no enabled connector serves {wanted[0]} (there are: {known}). Install or enable it."
        telling = (each for each in errors if wants_credentials(each) or isinstance(each, HandshakeRefused))
        raise next(telling, errors[0]) if errors else ConfigError(missing)

    async def _offer_less_until_taken(self, connector: Connector) -> Peer:
        revision, eras, is_confirmed = self.habits.get("revision"), self.eras, False
        revision = revision if revision in wire.HANDSHAKE_VERSIONS else None
        refusals: dict[str | None, LinkError] = {}
        while True:
            try:
                peer = await self._connect_with(connector, eras, revision)
            except HandshakeRefused as error:
                if not connector.local and not is_confirmed:  # a bad moment must not cost it capabilities for good
                    is_confirmed = True
                    continue
                refusals[revision], eras = error, [False]
                if (revision := next_revision(refusals, error.supported)) is None:
                    raise next(iter(refusals.values())) from None
            else:
                self.habits.update({"revision": revision} if revision else {})
                return peer

    async def _connect_with(self, connector: Connector, eras: list[bool], revision: str | None) -> Peer:
        try:
            return await self._open(connector, eras, revision)
        except LinkError as error:
            if eras != [True, False] or not connector.local or isinstance(error, HandshakeRefused):
                raise
            return await self._open(connector, [False], revision)  # some older servers exit on the probe

    async def _open(self, connector: Connector, eras: list[bool], revision: str | None) -> Peer:
        options = self.program_options if connector.local else dict(self.options)
        limit, peer = options.get("maxMessageBytes", MESSAGE_BYTES), self.new_peer()
        peer.is_local = connector.local
        resume = None
        if self.connection and was_running(self.connection, self.name):
            resume = partial(take_greeting, self.connection, self.name, peer)
        spec = ServerSpec(
            name=self.name,
            options=options,
            max_message_bytes=limit,
            secrets=peer.secrets,
            environ=self.environ,
            is_congested=self.is_congested,
            connection=self.connection,
            on_resume=resume,
        )
        peer.link = await connector.connect(spec, peer)
        try:
            if not peer.hello:
                await greet(peer, eras, timeout=self.timeout + 1, revision=revision)
        except BaseException as error:
            closing = self.discard(peer, LinkError("failed to start."))
            if connector.local and isinstance(error, HandshakeRefused):
                await asyncio.wait([closing])  # the next process may want its lock or port
            raise
        keep_greeting(self.connection, self.name, peer)
        return peer
