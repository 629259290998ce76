"""Events between replicas, on Redis. One may be lost, so whatever it announces is also read again now and then."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterator
from typing import Any

import redis
import redis.asyncio
from redis.asyncio.retry import Retry as AsyncRetry
from redis.backoff import NoBackoff
from redis.retry import Retry

from kota_core import JSON, ConfigError, KotaError, decode_json, encode_json

log = logging.getLogger("kota")

EVERYONE = "all"
_TIMEOUT_SECONDS = 2
_RECONNECT_SECONDS = 0.2


@contextlib.contextmanager
def needing_redis(consequence: str) -> Iterator[None]:
    try:
        yield
    except (redis.RedisError, OSError) as error:
        raise KotaError(f"Redis is out of reach ({type(error).__name__}), so {consequence}. Try again.") from None


class Bus:
    def __init__(self, url: str, instance: str) -> None:
        timeouts: dict[str, Any] = {"socket_timeout": _TIMEOUT_SECONDS, "socket_connect_timeout": _TIMEOUT_SECONDS}
        # One quick retry replaces a connection that an earlier outage has left dead.
        stale = (redis.ConnectionError,)
        try:
            retry = AsyncRetry(NoBackoff(), 1, stale)
            self.redis: Any = redis.asyncio.from_url(url, retry=retry, max_connections=10_000, **timeouts)
            self._blocking: Any = redis.from_url(url, retry=Retry(NoBackoff(), 1, stale), **timeouts)
        except ValueError:
            raise ConfigError("KOTA_REDIS_URL: write redis://HOST:PORT/DATABASE, or rediss:// for TLS.") from None
        # Channels are shared by all of a server's databases.
        self._prefix = f"kota:{self.redis.connection_pool.connection_kwargs.get('db', 0)}:"
        self.instance = instance
        self.handlers: dict[str, Callable[[JSON], object]] = {}
        self.listening = asyncio.Event()

    async def send(self, to: str, kind: str, **fields: object) -> bool:
        """Whether anyone heard it."""
        return bool(await self.redis.publish(self._prefix + to, self._event(kind, fields)))

    def announce_blocking(self, kind: str) -> None:
        """For a change that is stored already, and that the others will find anyway."""
        with contextlib.suppress(redis.RedisError, OSError):
            self._blocking.publish(self._prefix + EVERYONE, self._event(kind, {}))

    async def is_listening(self, instance: str) -> bool:
        return bool((await self.redis.pubsub_numsub(self._prefix + instance))[0][1])

    async def listen(self, on_connect: Callable[[], object]) -> None:
        while True:
            try:
                async with self.redis.pubsub() as subscription:
                    await subscription.subscribe(self._prefix + EVERYONE, self._prefix + self.instance)
                    while True:
                        if (message := await subscription.get_message(timeout=1)) is None:
                            await subscription.ping()
                        elif message["type"] == "subscribe":
                            self.listening.set()
                            on_connect()
                        elif message["type"] == "message":
                            self._dispatch(message["data"])
            except (redis.RedisError, OSError) as error:
                if self.listening.is_set():
                    log.warning("Redis is out of reach (%s). Trying again.", type(error).__name__)
                self.listening.clear()
                await asyncio.sleep(_RECONNECT_SECONDS)

    async def close(self) -> None:
        await self.redis.aclose()
        self._blocking.close()

    def _event(self, kind: str, fields: dict[str, object]) -> bytes:
        return encode_json({"kind": kind, "from": self.instance, **fields})

    def _dispatch(self, data: bytes) -> None:
        try:
            event = decode_json(data)
            if handler := self.handlers.get(event["kind"]):
                handler(event)
        except Exception:
            log.exception("An event from another replica could not be handled")
