"""Listening for HTTP, and stopping in good order."""

import asyncio
import contextlib
import contextvars
import logging
import math
import select
import socket
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import uvicorn

from kota_core import Bundle, StartupError, is_loopback
from kota_serve._admission import Admission
from kota_serve._app import HttpApp
from kota_serve._connections import NEXT_REQUEST_SECONDS, Connections, probe_peers
from kota_serve._headers import check_mirrored_arguments
from kota_serve._own_token import VARIABLE, token_in
from kota_serve._peers import can_tell_users_apart, is_own_user

log = logging.getLogger("kota")

# While draining: how long a connection that is already open has to bring its request.
_ARRIVAL_SECONDS = 0.5
_LATECOMERS_SECONDS, _LATECOMERS_POLL_SECONDS = 1, 0.05


class _ContextThreads(ThreadPoolExecutor):
    """Runs each function in the context that submitted it, and so for the same user."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(contextvars.copy_context().run, function, *args, **kwargs)


class _Uvicorn(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the command handles them, so that the gateway closes too


class HttpServer:
    def __init__(self, bundle: Bundle, host: str, port: int, options: Mapping[str, str]) -> None:
        self._bundle = bundle
        self._gateway = gateway = bundle.gateway
        self._host = host
        self._options = options
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        # Bound now, to know the port; it listens only once the gateway is known to be protected.
        self._socket = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        try:
            if not hasattr(socket, "SO_EXCLUSIVEADDRUSE"):  # on Windows, reuse would share a port that is in use
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe_peers(self._socket)
            self._socket.bind((host, port))
        except OSError as error:
            self._socket.close()
            raise StartupError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Choose another with --host and --port."
            ) from None
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}"
        gateway.process.address = f"{self.url}/mcp"

    async def start(self, token: str | None = None, *, is_owner: Callable[[Any, Any], bool] = is_own_user) -> None:
        """`token` takes the place of `MCP_AUTH_TOKEN`. Without either, `is_owner` judges a connection's addresses."""
        # Only HTTP has users. A bundle's `run_in_executor(None, ...)` would lose track of them.
        asyncio.get_running_loop().set_default_executor(_ContextThreads(thread_name_prefix="asyncio"))
        admission = Admission(self._gateway, self._host, token)
        if not is_loopback(self._host) and not await admission.is_protected():
            self._socket.close()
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
        connections = Connections(is_owner)
        self._sweeps = [asyncio.create_task(each.keep_sweeping()) for each in (connections, self._app.mcp.sessions)]
        config = uvicorn.Config(
            self._app,
            http=connections.protocol(),
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=NEXT_REQUEST_SECONDS,
            timeout_graceful_shutdown=1,
        )
        self._uvicorn = _Uvicorn(config)
        self._serving = asyncio.create_task(self._uvicorn.serve([self._socket]))
        while not self._uvicorn.started:
            if self._serving.done():
                self._serving.result()
                raise StartupError(f"Cannot listen on {self.url}.")
            await asyncio.sleep(0.001)
        self._gateway.process.is_listening = True

    async def stop(self) -> None:
        self._gateway.process.is_stopping = True
        loop = asyncio.get_running_loop()
        deadline = loop.time() + self._gateway.process.settings.drain_timeout
        # Closing would reset the connections that wait to be accepted, and a proxy cannot safely send those again.
        while loop.time() < deadline and select.select([self._socket], [], [], 0)[0]:
            await asyncio.sleep(0)
        for listener in self._uvicorn.servers:
            listener.close()
        self._socket.close()
        await asyncio.sleep(max(0, min(_ARRIVAL_SECONDS, deadline - loop.time())))
        await self._gateway.drain(deadline - loop.time())
        self._app.mcp.sessions.close()
        # A call may still be on its way in. It gets the time that is left, and an answer before uvicorn cuts it off.
        deadline = max(deadline, loop.time() + _LATECOMERS_SECONDS)
        self._uvicorn.config.timeout_graceful_shutdown = math.ceil(deadline - loop.time()) + 1
        self._uvicorn.should_exit = True
        while not self._serving.done():
            await asyncio.wait([self._serving], timeout=_LATECOMERS_POLL_SECONDS)
            await self._gateway.drain(deadline - loop.time())
            self._app.mcp.sessions.close()
        for sweep in self._sweeps:
            sweep.cancel()
        await self._serving
