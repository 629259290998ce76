"""What the parts that keep a server's lists and subscriptions current may ask of its supervision."""

import asyncio
from collections.abc import Coroutine
from typing import Any, Protocol

from kota_toolbox._config.servers import ServerConfig
from kota_toolbox._upstream.log import ServerLog
from kota_toolbox._upstream.peer import Peer


class Supervisor(Protocol):
    config: ServerConfig
    log: ServerLog
    peers: dict[bool, Peer]

    @property
    def state(self) -> str: ...
    @property
    def start_timeout(self) -> float: ...
    @property
    def log_level(self) -> str | None: ...
    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]: ...
    async def peer(self, stateless: bool) -> Peer: ...
