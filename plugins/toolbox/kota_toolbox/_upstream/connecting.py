"""Opening a link to a server: by which connector, and in which era."""

from collections.abc import Callable, Mapping
from typing import Any

from attrs import frozen

from kota_core import JSON, ConfigError, Connector, LinkError, ServerSpec
from kota_toolbox._upstream.greeting import greet
from kota_toolbox._upstream.peer import Peer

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
    timeout: float
    new_peer: Callable[[], Peer]
    discard: Callable[[Peer, LinkError], None]

    async def connect(self, connectors: list[Connector]) -> tuple[Peer, bool]:
        """A greeted link, and whether it is a process of its own."""
        by_type = {kind: each for each in connectors for kind in each.types}
        wanted, errors = connector_types(self.options), []
        for connector in (by_type[kind] for kind in wanted if kind in by_type):
            try:
                return await self._connect_with(connector), connector.local
            except LinkError as error:
                errors.append(error)
        known = ", ".join(by_type) or "none"
        missing = f"type: no enabled connector serves {wanted[0]} (there are: {known}). Install its plugin."
        raise errors[0] if errors else ConfigError(missing)

    async def _connect_with(self, connector: Connector) -> Peer:
        try:
            return await self._open(connector, self.eras)
        except LinkError:
            if self.eras != [True, False] or not connector.local:
                raise
            return await self._open(connector, [False])  # some older servers exit on the probe

    async def _open(self, connector: Connector, eras: list[bool]) -> Peer:
        options = self.program_options if connector.local else dict(self.options)
        limit, peer = options.get("maxMessageBytes", MESSAGE_BYTES), self.new_peer()
        peer.link = await connector.connect(ServerSpec(name=self.name, options=options, max_message_bytes=limit), peer)
        try:
            await greet(peer, eras, timeout=self.timeout + 1)
        except BaseException:
            self.discard(peer, LinkError("failed to start."))
            raise
        return peer
