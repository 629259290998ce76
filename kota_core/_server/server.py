"""What the sessions of one gateway share."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Collection
from typing import Protocol, TypeAlias

from kota_core import wire
from kota_core._base.errors import ProtocolError
from kota_core._base.json import JSON
from kota_core._base.version import VERSION
from kota_core._config.settings import GatewaySettings
from kota_core._gateway import Gateway
from kota_core._model.call import Call
from kota_core._model.callers import Caller
from kota_core._model.users import current_user
from kota_core._runtime.background import Background
from kota_core._runtime.clients import Audience, Clients
from kota_core._runtime.filter_set import FilterSet
from kota_core._runtime.path import CallPath
from kota_core._runtime.registry import Registry
from kota_core._server import protocol

Announce: TypeAlias = Callable[[JSON, Collection[str] | None], None]
"""Takes a notification, and the bundles or servers that it is about."""
Share: TypeAlias = tuple[str, bool]
"""A caller's name, and whether its streams are meant or its other requests."""


class Running(Protocol):
    """A request that is being answered."""

    method: str
    caller: Caller

    def interrupt(self, why: str) -> None: ...


class Server:
    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self.path = gateway.service(CallPath)
        self.registry = gateway.service(Registry)
        self.filters = gateway.service(FilterSet)
        self.options = gateway.service(GatewaySettings)
        self.loop = asyncio.get_running_loop()
        self.info = {"name": "kota", "title": "KOTA", "version": VERSION}
        self.running: dict[asyncio.Task[None], Running] = {}
        self._interrupted: set[asyncio.Task[None]] = set()
        self.parked: dict[str, Running] = {}
        self.shares: Counter[Share] = Counter()
        self.held_bytes: Counter[Share] = Counter()
        self.listeners: dict[Announce, str | None] = {}
        """Each with the user whose client it is."""
        self._subscribers: Counter[tuple[str | None, str]] = Counter()
        """By the user whose own resource it is, and its URI."""
        self._personal: set[str] = set()
        """The subscribed URIs of bundles in which each user has their own data."""
        self._stamp = {wire.SERVER_INFO_KEY: self.info}
        gateway.service(Clients).listeners.append(self._announce)

    def _announce(self, method: str, params: JSON, sources: Collection[str] | None, users: Audience) -> None:
        if users is None and method == protocol.RESOURCE_UPDATED and params.get("uri") in self._personal:
            users = [current_user()]
        message = protocol.notification(method, params)
        for listener, user in list(self.listeners.items()):
            if users is None or user in users:
                listener(message, sources)

    def in_stateless_form(self, method: str, result: JSON, *, signed: bool) -> JSON:
        """A result with the fields that the stateless era requires. Those that it has already stay."""
        meta = result.get("_meta")
        result = {"resultType": "complete", **result}
        if signed:
            result["_meta"] = {**self._stamp, **meta} if type(meta) is dict else self._stamp
        if method in protocol.CACHEABLE and result["resultType"] == "complete":
            # What a list holds depends on the caller, and may change at any moment.
            result.setdefault("ttlMs", 0)
            result.setdefault("cacheScope", "private")
        return result

    async def subscribe(self, call: Call) -> JSON:
        """Afterwards `call.params` has the URI under which updates are announced."""
        result = await self.path.run(call)
        if call.entry.original_name is None and call.entry.source not in self.gateway.shared_bundles:
            self._personal.add(call.params["uri"])
        self._subscribers[call.caller.user if call.entry.private else None, call.params["uri"]] += 1
        return result

    def unsubscribe(self, uri: str, user: str | None) -> None:
        """The resource's owner hears of it only when the last subscriber has left."""
        key = (user if (user, uri) in self._subscribers else None), uri
        self._subscribers[key] -= 1
        if not self._subscribers[key]:
            del self._subscribers[key]
            if key[0] is None:
                self._personal.discard(uri)
            if not self.gateway.draining:
                self.gateway.service(Background).spawn(self._release(*key))

    async def _release(self, user: str | None, uri: str) -> None:
        with contextlib.suppress(ProtocolError):
            if (user, uri) not in self._subscribers:
                await self.gateway.request("resources/unsubscribe", {"uri": uri}, caller=Caller(user=user))

    def end_requests_of(self, user: str) -> None:
        for request in [each for each in self.running.values() if each.caller.user == user]:
            request.interrupt("This user has been erased.")
        self.parked = {state: each for state, each in self.parked.items() if each.caller.user != user}

    async def drain(self, seconds: float) -> None:
        """Give the calls in flight this long, and end the rest."""
        deadline = self.loop.time() + seconds
        while (remaining := deadline - self.loop.time()) > 0 and (
            calls := [task for task, each in self.running.items() if each.method != "subscriptions/listen"]
        ):
            await asyncio.wait(calls, timeout=remaining)
        for task, request in list(self.running.items()):
            if task not in self._interrupted:  # a second cancellation would cut its cleaning up short
                self._interrupted.add(task)
                request.interrupt("KOTA stopped before the call finished.")
