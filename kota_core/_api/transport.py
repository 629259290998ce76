"""The one entrance, as a transport sees it."""

import abc
import asyncio
from typing import Protocol

from kota_core._api.callers import Caller
from kota_core._api.sessions import Connection
from kota_core._base.json import JSON


class Reply(Protocol):
    """Where the messages that belong to one request go."""

    def send(self, message: JSON) -> bool:
        """Send a notification or a request ahead of the response. False if it could not be."""

    def finish(self, response: JSON | None) -> None:
        """Send the response. A cancelled request has none."""


class Running(Protocol):
    """A request that is being answered."""

    task: asyncio.Task[None]
    """It ends with the request's work."""

    def expire_if_parked(self) -> bool:
        """End it if it waits for a stateless client to come back with an answer. Returns whether it did."""


class OpenConnection(Connection, abc.ABC):
    """What `gateway.connect` gives. Hand it the client's messages, and close it when the client has gone."""

    __slots__ = ()

    @abc.abstractmethod
    async def admit(self) -> None:
        """Before its first request: raise `KotaError` if its endpoint names nothing."""

    @abc.abstractmethod
    async def drain(self, seconds: float) -> None:
        """Give its calls in flight this long, and end the rest."""

    @abc.abstractmethod
    def start(self, request: JSON, caller: Caller, reply: Reply) -> Running | None:
        """Begin to answer a request. None if it was refused, or has resumed a parked one."""

    @abc.abstractmethod
    def hear(self, message: JSON, caller: Caller | None = None) -> None:
        """Take a notification, or the response to a request of the gateway's. Without a caller, no server gets it."""

    @abc.abstractmethod
    def give_up_asking(self, broken: Reply | None) -> None:
        """Fail the questions that went out on a stream which has broken; with None, all."""

    @property
    @abc.abstractmethod
    def is_idle(self) -> bool:
        """Whether none of its requests waits for a response."""
