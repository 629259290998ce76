"""Taking an answer to the replica that holds the call which asked for it."""

import asyncio
import os
from collections.abc import Callable, Coroutine
from typing import Any

from kota_core import JSON, Gateway, ProtocolError
from kota_replicas._bus import Bus, needing_redis

_INVALID_PARAMS, _INTERNAL_ERROR = -32602, -32603
_CHECK_SECONDS = 1


class Relay:
    def __init__(self, gateway: Gateway, bus: Bus, spawn: Callable[[Coroutine[Any, Any, None]], object]) -> None:
        self._gateway = gateway
        self._bus = bus
        self._waiting: dict[str, asyncio.Future[JSON]] = {}
        bus.handlers["retry"] = lambda event: spawn(self._resume(event))
        bus.handlers["response"] = self._settle

    async def forward(self, instance: str, request: JSON, caller: str) -> JSON:
        key = os.urandom(12).hex()
        self._waiting[key] = asyncio.get_running_loop().create_future()
        response = self._waiting[key]
        try:
            with needing_redis("the answer cannot reach the replica that holds the call"):
                is_replica = len(instance) == len(self._bus.instance)
                if not (
                    is_replica and await self._bus.send(instance, "retry", key=key, request=request, caller=caller)
                ):
                    raise ProtocolError(_INVALID_PARAMS, "The replica that held this call has stopped. Call anew.")
                while not (await asyncio.wait([response], timeout=_CHECK_SECONDS))[0]:
                    if not await self._bus.is_listening(instance) and not response.done():
                        raise ProtocolError(
                            _INTERNAL_ERROR, "The replica that held this call stopped. It may have run."
                        )
            return response.result()
        finally:
            del self._waiting[key]

    async def _resume(self, event: JSON) -> None:
        response = await self._gateway.resume(event["request"], event["caller"])
        with needing_redis("a result cannot reach the replica that waits for it"):
            await self._bus.send(event["from"], "response", key=event["key"], response=response)

    def _settle(self, event: JSON) -> None:
        if (waiting := self._waiting.get(event["key"])) and not waiting.done():
            waiting.set_result(event["response"])
