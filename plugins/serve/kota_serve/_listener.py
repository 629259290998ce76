"""A port, and uvicorn on it."""

import asyncio
import contextlib
import socket
from collections.abc import Awaitable, Callable, Iterator

import uvicorn

from kota_core import StartupError
from kota_serve._asgi import Receive, Scope, Send
from kota_serve._connections import NEXT_REQUEST_SECONDS, Connections, probe_peers


class _Uvicorn(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the command handles them, so that the gateway closes too


class Listener:
    def __init__(self, host: str, port: int) -> None:
        """Binds, so that the port is known. Nothing can connect before `start`."""
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.socket = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        try:
            if not hasattr(socket, "SO_EXCLUSIVEADDRUSE"):  # on Windows, reuse would share a port that is in use
                self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe_peers(self.socket)
            self.socket.bind((host, port))
        except OSError as error:
            self.socket.close()
            raise StartupError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Choose another with --host and --port."
            ) from None
        self.port: int = self.socket.getsockname()[1]
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.port}"

    async def start(self, app: Callable[[Scope, Receive, Send], Awaitable[None]], connections: Connections) -> None:
        config = uvicorn.Config(
            app,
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
        self.uvicorn = _Uvicorn(config)
        self.serving = asyncio.create_task(self.uvicorn.serve([self.socket]))
        sweeping = asyncio.create_task(connections.keep_sweeping())
        self.serving.add_done_callback(lambda _: sweeping.cancel())
        while not self.uvicorn.started:
            if self.serving.done():
                self.serving.result()
                raise StartupError(f"Cannot listen on {self.url}.")
            await asyncio.sleep(0.001)

    def close_port(self) -> None:
        """Connections that are open stay so."""
        for server in self.uvicorn.servers:
            server.close()
        self.socket.close()
