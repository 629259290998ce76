"""Closing the connections that bring no request, or take no answer, so that they cannot use up the gateway."""

import asyncio
import contextlib
import socket
import sys
import time
from collections.abc import Callable
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from kota_serve._asgi import ARRIVED, FROM_OWN_USER

MOST_CONNECTIONS = 8192
FIRST_REQUEST_SECONDS = 30
NEXT_REQUEST_SECONDS = 75
UNREAD_SECONDS = 60
_MOST_HEADER_BYTES = 512 << 10
_SWEEP_SECONDS = 2
# Servers' pipes, databases and outgoing requests need descriptors too.
_SHARE_OF_DESCRIPTORS = 0.75


def probe_peers(listener: socket.socket) -> None:
    """Have the system end a connection whose other end has vanished. Accepted sockets inherit this."""
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in (("KEEPIDLE", 30), ("KEEPINTVL", 10), ("KEEPCNT", 3), ("USER_TIMEOUT", 90_000)):
        with contextlib.suppress(AttributeError, OSError):  # not every system has each
            listener.setsockopt(socket.IPPROTO_TCP, getattr(socket, f"TCP_{name}"), value)


def _room_for_connections() -> int:
    if sys.platform == "win32":
        return MOST_CONNECTIONS
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = int(MOST_CONNECTIONS / _SHARE_OF_DESCRIPTORS) + 1
    if 0 <= soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
        return min(MOST_CONNECTIONS, int(resource.getrlimit(resource.RLIMIT_NOFILE)[0] * _SHARE_OF_DESCRIPTORS))
    return MOST_CONNECTIONS


class Connections:
    """Each dict holds when a connection entered that state, and so has the oldest first."""

    def __init__(self, is_own_user: Callable[[Any, Any], bool]) -> None:
        """`is_own_user` gets the two addresses of each new connection."""
        self.is_own_user = is_own_user
        self.most = _room_for_connections()
        self.new: dict[asyncio.Transport, float] = {}
        self.between_requests: dict[asyncio.Transport, float] = {}
        self.unread: dict[asyncio.Transport, tuple[float, int]] = {}
        """With the bytes that were waiting then."""

    def protocol(self) -> type[asyncio.Protocol]:
        return type("Connection", (_Connection,), {"pool": self})

    def make_room(self) -> None:
        """Close the connection that has waited longest for its first request, or else for its next."""
        is_only_the_newcomer = len(self.new) == 1 and self.between_requests
        self._end(next(iter(self.between_requests if is_only_the_newcomer else self.new)))

    def forget(self, transport: asyncio.Transport) -> None:
        self.new.pop(transport, None)
        self.between_requests.pop(transport, None)

    async def keep_sweeping(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            now = time.monotonic()
            for waiting, patience in ((self.new, FIRST_REQUEST_SECONDS), (self.between_requests, NEXT_REQUEST_SECONDS)):
                for transport in [each for each, since in waiting.items() if now - since > patience]:
                    if transport not in self.unread:
                        self._end(transport)
            for transport, (since, size) in list(self.unread.items()):
                if (left := transport.get_write_buffer_size()) != size:
                    self.unread[transport] = now, left
                elif now - since > UNREAD_SECONDS:
                    self._end(transport)

    def _end(self, transport: asyncio.Transport) -> None:
        self.forget(transport)
        transport.abort()


class _JoiningTransport:
    """Sends the headers with the body. uvicorn writes them apart, and each system call is much of a hop."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head = b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if self._head:
            head, self._head = self._head, b""
            self._transport.writelines((head, data))
        elif data.startswith(b"HTTP/1.1 ") and b"\r\ncontent-length: " in data:
            self._head = data
        else:
            self._transport.write(data)

    def flush(self) -> None:
        if self._head:
            self.write(b"")

    def close(self) -> None:
        self.flush()
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class _Connection(HttpToolsProtocol):
    """uvicorn times only a connection that is silent after an answer, and takes headers of any size."""

    pool: Connections
    _header_bytes: int | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._socket: asyncio.Transport = transport
        self.transport = self._writer = cast(Any, _JoiningTransport(transport))
        self._is_from_own_user = self.pool.is_own_user(self.client, self.server)
        self.pool.new[transport] = time.monotonic()
        if len(self.connections) > self.pool.most:
            self.pool.make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        self.pool.forget(self._socket)
        self.pool.unread.pop(self._socket, None)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._header_bytes is not None:
            self._header_bytes += len(data)
            if self._header_bytes > _MOST_HEADER_BYTES:
                self.send_400_response("The request's headers are too large.")

    def on_message_begin(self) -> None:
        self._header_bytes = 0
        super().on_message_begin()
        self.scope[FROM_OWN_USER] = self._is_from_own_user  # type: ignore[literal-required]

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        self.pool.forget(self._socket)
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self.scope[ARRIVED] = True  # type: ignore[literal-required]
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._writer.flush()
        if not self.pipeline and not self.transport.is_closing():
            self.pool.between_requests[self._socket] = time.monotonic()
        super().on_response_complete()

    def pause_writing(self) -> None:
        self.pool.unread[self._socket] = time.monotonic(), self._socket.get_write_buffer_size()
        super().pause_writing()

    def resume_writing(self) -> None:
        self.pool.unread.pop(self._socket, None)
        super().resume_writing()
