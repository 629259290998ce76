"""Taking a request to the replica that holds its parked call, task or stored result."""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import attrs

from kota_core import (
    JSON,
    Call,
    Caller,
    Gateway,
    Handler,
    KotaError,
    Origin,
    ProtocolError,
    decode_json,
    encode_json,
    wire,
)
from kota_policy import Grant, caller_with, grants_of
from kota_replicas._bus import EVERYONE, Bus, needing_redis

_CHECK_SECONDS = 1
_KEEP_SECONDS = 30


def _packed(caller: Caller) -> JSON:
    """Without its limits: the replica that took the request has counted it."""
    if (grants := grants_of(caller)) is None:
        return {"name": caller.name, "user": caller.user, "grants": None}
    unlimited = [attrs.asdict(attrs.evolve(grant, rate=None, concurrency=None)) for grant in grants]
    return {"name": caller.name, "user": caller.user, "grants": unlimited}


def _unpacked(gateway: Gateway, packed: JSON) -> Caller:
    name, user, grants = packed["name"], packed.get("user"), packed["grants"]
    if grants is None:
        return Caller(name, user=user)
    return caller_with(name, [Grant(**grant) for grant in grants], user=user, gateway=gateway)


class _Reply:
    """Only the response can be carried back."""

    def __init__(self) -> None:
        self.response: asyncio.Future[JSON] = asyncio.get_running_loop().create_future()

    def send(self, message: JSON) -> bool:
        return False

    def finish(self, response: JSON | None) -> None:
        if response is not None and not self.response.done():
            self.response.set_result(response)


class Relay:
    """A response goes through a key, since Redis drops a subscriber that is sent a very large message."""

    def __init__(self, gateway: Gateway, bus: Bus, spawn: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]):
        self._gateway = gateway
        self._bus = bus
        self._spawn = spawn
        self._waiting: dict[str, asyncio.Event] = {}
        self._answering: dict[str, asyncio.Task[None]] = {}
        bus.handlers |= {"request": self._begin, "response": self._wake, "cancel": self._cancel}

    def intercept(self, call: Call, proceed: Handler) -> Awaitable[JSON]:
        """The retry of a call that is parked in another replica goes there."""
        holder = wire.parked_on(call.params) if call.parent is None else None
        return proceed(call) if holder in (None, self._gateway.process.id) else self.ask(str(holder), call)

    async def ask(self, instance: str, call: Call) -> JSON:
        """This request's result from the replica with that `process.id`."""
        request = {"id": 1, "method": call.method, "params": call.params}
        if "error" in (response := await self._forward(instance, request, call.caller)):
            raise ProtocolError.from_wire(response["error"])
        return dict(response["result"])

    async def _forward(self, instance: str, request: JSON, caller: Caller) -> JSON:
        key = f"kota:response:{os.urandom(12).hex()}"
        self._waiting[key] = asyncio.Event()
        try:
            with needing_redis("this request cannot reach the replica that must answer it"):
                fields = {"key": key, "request": request, "caller": _packed(caller)}
                if instance == EVERYONE or not await self._bus.send(instance, "request", **fields):
                    raise ProtocolError(
                        wire.INVALID_PARAMS, "The replica that held this has stopped. Make the first call anew."
                    )
                return await self._collect(instance, key)
        except asyncio.CancelledError:
            self._spawn(self._withdraw(instance, key))
            raise
        finally:
            del self._waiting[key]

    async def _collect(self, instance: str, key: str) -> JSON:
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._waiting[key].wait(), _CHECK_SECONDS)
            self._waiting[key].clear()
            is_there = await self._bus.is_listening(instance)
            if stored := await self._bus.redis.getdel(key):
                return dict(decode_json(stored))
            if not is_there:
                raise ProtocolError(wire.INTERNAL_ERROR, "The replica that held this call stopped. It may have run.")

    async def _withdraw(self, instance: str, key: str) -> None:
        with needing_redis("a cancellation cannot reach another replica"):
            await self._bus.send(instance, "cancel", key=key)

    def _begin(self, event: JSON) -> None:
        self._answering[event["key"]] = task = self._spawn(self._answer(event))
        task.add_done_callback(lambda _: self._answering.pop(event["key"], None))

    async def _answer(self, event: JSON) -> None:
        with contextlib.closing(self._gateway.connect(Origin(), None, lambda _: False)) as connection:
            connection.start(event["request"], _unpacked(self._gateway, event["caller"]), reply := _Reply())
            response = await reply.response
        for attempts_left in reversed(range(_KEEP_SECONDS)):  # the other replica waits for as long as this one lives
            try:
                with needing_redis("a result cannot reach the replica that waits for it"):
                    await self._bus.redis.set(event["key"], encode_json(response), ex=_KEEP_SECONDS)
                    await self._bus.send(event["from"], "response", key=event["key"])
                return
            except KotaError:
                if not attempts_left:
                    raise
                await asyncio.sleep(1)

    def _wake(self, event: JSON) -> None:
        if waiting := self._waiting.get(event["key"]):
            waiting.set()

    def _cancel(self, event: JSON) -> None:
        if task := self._answering.get(event["key"]):
            task.cancel()
