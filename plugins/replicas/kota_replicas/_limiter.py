"""Rate and concurrency limits, counted in Redis and by its clock."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from typing import Any

from kota_core import KotaError
from kota_policy import OverLimit
from kota_replicas._bus import needing_redis

# A slot lapses unless it is renewed, so that a replica that dies gives its slots back.
_LEASE_SECONDS = 10

# Returns 0 when admitted, -1 when over the concurrency, and otherwise the milliseconds until the rate allows a call.
_TAKE = """
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local call, rate, most, lease = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, now - 60000)
redis.call('ZREMRANGEBYSCORE', KEYS[2], 0, now - lease)
if rate > 0 and redis.call('ZCARD', KEYS[1]) >= rate then
  return redis.call('ZRANGE', KEYS[1], 0, 0, 'WITHSCORES')[2] + 60000 - now
end
if most > 0 and redis.call('ZCARD', KEYS[2]) >= most then return -1 end
if rate > 0 then redis.call('ZADD', KEYS[1], now, call); redis.call('PEXPIRE', KEYS[1], 60000) end
if most > 0 then redis.call('ZADD', KEYS[2], now, call); redis.call('PEXPIRE', KEYS[2], lease) end
return 0
"""
_RENEW = """
local clock = redis.call('TIME')
redis.call('ZADD', KEYS[1], clock[1] * 1000 + math.floor(clock[2] / 1000), ARGV[1])
redis.call('PEXPIRE', KEYS[1], ARGV[2])
"""


class SharedLimiter:
    def __init__(self, redis: Any) -> None:
        self._redis = redis
        self._take = redis.register_script(_TAKE)
        self._renew = redis.register_script(_RENEW)

    @contextlib.asynccontextmanager
    async def slot(self, name: str, rate: int | None, concurrency: int | None) -> AsyncIterator[None]:
        # In cluster mode a script's keys must share a slot, which the part in braces decides.
        call, started, running = os.urandom(12).hex(), f"kota:started:{{{name}}}", f"kota:running:{{{name}}}"
        with needing_redis("this token's limits cannot be checked, and the call was not run"):
            verdict = await self._take([started, running], [call, rate or 0, concurrency or 0, _LEASE_SECONDS * 1000])
        if verdict:
            raise OverLimit(concurrency or 0, None) if verdict < 0 else OverLimit(rate or 0, verdict / 1000)
        if not concurrency:
            yield
            return
        renewing = asyncio.create_task(self._keep(running, call))
        try:
            yield
        finally:
            renewing.cancel()
            with contextlib.suppress(KotaError), needing_redis("the slot will lapse"):
                await self._redis.zrem(running, call)

    async def _keep(self, running: str, call: str) -> None:
        while True:
            await asyncio.sleep(_LEASE_SECONDS / 4)
            with contextlib.suppress(KotaError), needing_redis("the slot may lapse"):
                await self._renew([running], [call, _LEASE_SECONDS * 1000])
