"""Listening for HTTP, and stopping in good order."""

import asyncio
import logging
import math
import select
from collections.abc import Callable, Mapping
from typing import Any

from kota_core import Bundle, StartupError, is_loopback
from kota_core.transport import follow_callers_onto_threads
from kota_serve._admission import Admission
from kota_serve._app import HttpApp
from kota_serve._connections import Connections
from kota_serve._headers import check_mirrored_arguments
from kota_serve._listener import Listener
from kota_serve._own_token import VARIABLE, token_in
from kota_serve._peers import can_tell_users_apart, is_own_user

log = logging.getLogger("kota")

# While draining: how long a connection that is already open has to bring its request.
_ARRIVAL_SECONDS = 0.5
_LATECOMERS_SECONDS, _LATECOMERS_POLL_SECONDS = 1, 0.05


class HttpServer:
    def __init__(self, bundle: Bundle, host: str, port: int, options: Mapping[str, str]) -> None:
        self._bundle = bundle
        self._gateway = gateway = bundle.gateway
        self._host = host
        self._options = options
        self._listener = Listener(host, port)  # it listens only once the gateway is known to be protected
        self.url = self._listener.url
        gateway.process.address = f"{self.url}/mcp"

    async def start(self, token: str | None = None, *, is_owner: Callable[[Any, Any], bool] = is_own_user) -> None:
        """`token` takes the place of `MCP_AUTH_TOKEN`. Without either, `is_owner` judges a connection's addresses."""
        follow_callers_onto_threads()
        admission = Admission(self._gateway, self._host, token)
        if not is_loopback(self._host) and not await admission.is_protected():
            self._listener.socket.close()
            raise StartupError(
                f"{self._host} can be reached from other machines. Set MCP_AUTH_TOKEN to a long random value, "
                "or bind to 127.0.0.1."
            )
        if is_owner is is_own_user and not can_tell_users_apart() and not await admission.is_protected():
            path = self._gateway.home / ".env"
            self._gateway.secrets.add(token := token_in(path))
            admission = Admission(self._gateway, self._host, token)
            log.warning("This system cannot tell its users apart, so clients must send %s from %s.", VARIABLE, path)
        self._bundle.add_interceptor(check_mirrored_arguments, phase="decide", order=-math.inf)
        self._app = HttpApp(self._gateway, admission, self._options)
        self._sweep = asyncio.create_task(self._app.mcp.sessions.keep_sweeping())
        await self._listener.start(self._app, Connections(is_owner))
        self._gateway.process.is_listening = True

    async def stop(self) -> None:
        self._gateway.process.is_stopping = True
        loop, listener = asyncio.get_running_loop(), self._listener
        deadline = loop.time() + self._gateway.process.settings.drain_timeout
        # Closing would reset the connections that wait to be accepted, and a proxy cannot safely send those again.
        while loop.time() < deadline and select.select([listener.socket], [], [], 0)[0]:
            await asyncio.sleep(0)
        listener.close_port()
        await asyncio.sleep(max(0, min(_ARRIVAL_SECONDS, deadline - loop.time())))
        await self._gateway.drain(deadline - loop.time())
        self._app.mcp.sessions.close()
        # A call may still be on its way in. It gets the time that is left, and an answer before uvicorn cuts it off.
        deadline = max(deadline, loop.time() + _LATECOMERS_SECONDS)
        listener.uvicorn.config.timeout_graceful_shutdown = math.ceil(deadline - loop.time()) + 1
        listener.uvicorn.should_exit = True
        while not listener.serving.done():
            await asyncio.wait([listener.serving], timeout=_LATECOMERS_POLL_SECONDS)
            await self._gateway.drain(deadline - loop.time())
            self._app.mcp.sessions.close()
        self._sweep.cancel()
        await listener.serving
