"""What the connections of one gateway share: the requests in flight, announcements and subscriptions."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Collection
from typing import Protocol, TypeAlias

from kota_core._api.call import Call
from kota_core._api.callers import Caller
from kota_core._api.gateway import Audience, Gateway
from kota_core._api.sessions import Connection, serving
from kota_core._api.users import current_user
from kota_core._base.errors import ProtocolError
from kota_core._base.json import JSON
from kota_core._dispatch.background import Background
from kota_core._dispatch.lists import Lists
from kota_core._dispatch.path import CallPath
from kota_core._dispatch.registry import Registry
from kota_core._mcp import protocol

Hear: TypeAlias = Callable[[JSON], object]
Subscription: TypeAlias = tuple[Audience, str]
"""Whose own resource it is, and the URI under which its updates are announced."""


class InFlight(Protocol):
    method: str
    caller: Caller
    connection: Connection

    def interrupt(self, why: str) -> None: ...

    def expire_if_parked(self) -> bool: ...


class Hub:
    def __init__(
        self,
        gateway: Gateway,
        registry: Registry,
        path: CallPath,
        lists: Lists,
        background: Background,
    ) -> None:
        self.gateway = gateway
        self.registry = registry
        self.path = path
        self.lists = lists
        self.running: dict[asyncio.Task[None], InFlight] = {}
        self.parked: dict[str, InFlight] = {}
        """By the `requestState` that their clients come back with."""
        self._background = background
        self._interrupted: set[asyncio.Task[None]] = set()
        self._listeners: dict[Hear, tuple[Connection, str | None]] = {}
        self._subscribers: Counter[Subscription] = Counter()
        self._personal: set[str] = set()
        """The subscribed URIs of bundles in which each user has their own data."""
        gateway.process.erasures.listeners.append(self._end_requests_of)

    def listen(self, hear: Hear, call: Call) -> None:
        """Pass on the announcements that are for this call's client."""
        self._listeners[hear] = call.connection, call.caller.user
        if not self.registry.listeners:  # until now, nobody had to work out what a change is worth
            self.registry.listeners.append(self._announce)

    def stop_listening(self, hear: Hear) -> None:
        self._listeners.pop(hear, None)

    def _announce(
        self, method: str, params: JSON, sources: Collection[str] | None, audience: Collection[Audience] | None
    ) -> None:
        if audience is None and method == protocol.RESOURCE_UPDATED and params.get("uri") in self._personal:
            audience = [current_user()]
        message = protocol.notification(method, params)
        is_of_servers = bool(sources) and all(source in self.registry.servers for source in sources or ())
        for hear, (connection, user) in list(self._listeners.items()):
            if audience is not None and connection in audience:
                hear(message)
            elif (audience is None or user in audience) and not (is_of_servers and connection.has_own_servers):
                endpoint = connection.endpoint
                if not (endpoint and endpoint.server and sources) or any(map(endpoint.reaches_server, sources)):
                    hear(message)

    async def subscribe(self, call: Call) -> tuple[JSON, Subscription]:
        result = await self.path.run(call)
        entry, uri, connection = call.entry, call.params["uri"], call.connection
        owner: Audience = call.caller.user if entry.private else None
        if entry.original_name is not None and connection.has_own_servers:
            owner = connection
        elif entry.original_name is None and entry.source not in self.gateway.shared_bundles:
            self._personal.add(uri)
        self._subscribers[owner, uri] += 1
        return result, (owner, uri)

    def unsubscribe(self, subscription: Subscription) -> None:
        """The resource's owner hears of it only when the last subscriber has left."""
        self._subscribers[subscription] -= 1
        if not self._subscribers[subscription]:
            del self._subscribers[subscription]
            if subscription[0] is None:
                self._personal.discard(subscription[1])
            if not self.gateway.process.is_stopping:
                self._background.spawn(self._release(*subscription))

    async def _release(self, owner: Audience, uri: str) -> None:
        connection, user = (owner, None) if isinstance(owner, Connection) else (None, owner)
        if (owner, uri) not in self._subscribers and not (connection and connection.is_closed):
            if connection:
                serving.set(connection)
            with contextlib.suppress(ProtocolError):
                await self.gateway.request("resources/unsubscribe", {"uri": uri}, caller=Caller(user=user))

    def _end_requests_of(self, user: str) -> None:
        for request in [each for each in self.running.values() if each.caller.user == user]:
            request.interrupt("This user has been erased.")
        self.parked = {state: each for state, each in self.parked.items() if each.caller.user != user}

    async def drain(self, seconds: float, connection: Connection | None = None) -> None:
        def running() -> list[tuple[asyncio.Task[None], InFlight]]:
            return [(task, each) for task, each in self.running.items() if connection in (None, each.connection)]

        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        while (remaining := deadline - loop.time()) > 0 and (
            calls := [task for task, each in running() if each.method != "subscriptions/listen"]
        ):
            await asyncio.wait(calls, timeout=remaining)
        for task, request in running():
            if task not in self._interrupted:  # a second cancellation would cut its cleaning up short
                self._interrupted.add(task)
                task.add_done_callback(self._interrupted.discard)
                request.interrupt("KOTA stopped before the call finished.")
