"""Taking a request to the replica that holds its parked call, task or stored result."""

import asyncio
import os
from collections.abc import Callable, Coroutine
from typing import Any

import attrs
from kota_policy import Grant, caller_with, grants_of

from kota_core import JSON, Caller, Gateway, ProtocolError
from kota_replicas._bus import Bus, needing_redis

_INVALID_PARAMS, _INTERNAL_ERROR = -32602, -32603
_CHECK_SECONDS = 1


def _packed(caller: Caller) -> JSON:
    """Without its limits: the replica that took the request has counted it."""
    if (grants := grants_of(caller)) is None:
        return {"name": caller.name, "grants": None}
    unlimited = [attrs.asdict(attrs.evolve(grant, rate=None, concurrency=None)) for grant in grants]
    return {"name": caller.name, "grants": unlimited}


def _unpacked(packed: JSON) -> Caller:
    name, grants = packed["name"], packed["grants"]
    return Caller(name) if grants is None else caller_with(name, [Grant(**grant) for grant in grants])


class Relay:
    def __init__(self, gateway: Gateway, bus: Bus, spawn: Callable[[Coroutine[Any, Any, None]], object]) -> None:
        self._gateway = gateway
        self._bus = bus
        self._waiting: dict[str, asyncio.Future[JSON]] = {}
        bus.handlers["request"] = lambda event: spawn(self._answer(event))
        bus.handlers["response"] = self._settle

    async def forward(self, instance: str, request: JSON, caller: Caller) -> JSON:
        key = os.urandom(12).hex()
        self._waiting[key] = asyncio.get_running_loop().create_future()
        response = self._waiting[key]
        try:
            with needing_redis("this request cannot reach the replica that must answer it"):
                is_replica = len(instance) == len(self._bus.instance)
                if not (
                    is_replica
                    and await self._bus.send(instance, "request", key=key, request=request, caller=_packed(caller))
                ):
                    raise ProtocolError(
                        _INVALID_PARAMS, "The replica that held this has stopped. Make the first call anew."
                    )
                while not (await asyncio.wait([response], timeout=_CHECK_SECONDS))[0]:
                    if not await self._bus.is_listening(instance) and not response.done():
                        raise ProtocolError(
                            _INTERNAL_ERROR, "The replica that held this call stopped. It may have run."
                        )
            return response.result()
        finally:
            del self._waiting[key]

    async def _answer(self, event: JSON) -> None:
        response = await self._gateway.answer(event["request"], _unpacked(event["caller"]))
        with needing_redis("a result cannot reach the replica that waits for it"):
            await self._bus.send(event["from"], "response", key=event["key"], response=response)

    def _settle(self, event: JSON) -> None:
        if (waiting := self._waiting.get(event["key"])) and not waiting.done():
            waiting.set_result(event["response"])
