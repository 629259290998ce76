"""Connectors carry JSON-RPC messages to and from an upstream server. They know nothing of eras, names or restarts."""

import os
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from attrs import Factory, field, frozen

from kota_core._api.sessions import Connection
from kota_core._base.errors import KotaError
from kota_core._base.json import JSON
from kota_core._base.secrets import Secrets


class LinkError(KotaError):
    """A message could not be carried. The text follows the server's name, as in "exited with code 1"."""

    def __init__(
        self,
        message: str,
        *,
        delivered: bool = True,
        expired: bool = False,
        refused: bool = False,
        unauthorized: bool = False,
    ) -> None:
        super().__init__(message)
        self.unauthorized = unauthorized
        """The server wants credentials, or better ones."""
        self.delivered = delivered
        """False only when the server certainly did not act on the request."""
        self.expired = expired
        """The server has forgotten the session, and a new link will cure that."""
        self.refused = refused
        """The server answered, outside JSON-RPC, that it could not make sense of the message."""


@frozen(kw_only=True)
class ServerSpec:
    """One server of the toolbox config, with its variables expanded."""

    name: str
    options: Mapping[str, Any]
    """Its entry: `command`, `url` and whatever else the connector defines."""
    max_message_bytes: int
    secrets: Secrets = Factory(Secrets)
    """Those that the server is given, which are masked in all that it sends. Add any token that you get for it."""
    environ: Mapping[str, str] = field(default=os.environ, repr=False)
    """The variables of the client that it runs for, or else the gateway's."""
    is_congested: Callable[[], bool] = bool
    """True while the one client that it runs for is not reading. Stop reading from the server meanwhile."""
    connection: Connection | None = None
    """That of the one client that it runs for. None if several share it."""
    on_resume: Callable[[], object] | None = None
    """If there is one, the link may lead to a program that an earlier gateway has greeted. Call it if it does."""


class LinkEvents(Protocol):
    """How a link reports back. Call these on the event loop."""

    def received(self, message: JSON, related_id: Any = None) -> None:
        """A message came. `related_id` is the request on whose stream it did, where the transport knows."""

    def failed(self, request_id: Any, error: LinkError) -> None:
        """One request will get no response. The id is None when the link cannot tell which."""

    def closed(self, error: LinkError) -> None:
        """The link is gone, though nobody closed it."""

    def log(self, text: str) -> None:
        """Lines for the server's log, such as its stderr."""


class Link(Protocol):
    """One connection to a server."""

    def send(self, message: JSON) -> None:
        """Queue a message without waiting. Raises `LinkError` when the queue is full or the link is gone."""

    async def close(self) -> None:
        """Release everything, within four seconds."""


class Connector(Protocol):
    """Opens links of one transport. Return it from `kota_connectors`."""

    @property
    def types(self) -> tuple[str, ...]:
        """The values of a server's `type` that it serves."""

    @property
    def local(self) -> bool:
        """True when each link is a process of its own, so that a server must have only one."""

    async def connect(self, server: ServerSpec, events: LinkEvents) -> Link:
        """Raises `LinkError`, or a `ConfigError` that begins with the key at fault."""
