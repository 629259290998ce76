"""The shared gateway's side: it announces itself, and stops when its last bridge has gone or a newer one has come.

Each bridge holds a lifeline, a loopback connection on which it sends the `knock` of the state file and must hear its
`answer`. So either side learns at once of the other's end, and a bridge never gives the token or a message to another
user's program that has taken the port of a dead gateway. A client's messages then travel on the lifeline too.
"""

import asyncio
import contextlib
import hmac
import json
import os
import secrets
import signal
from collections.abc import AsyncIterator
from pathlib import Path

from kota_bridge._build import installed_build
from kota_bridge._shared import FROM_SHELL, RETIRING, WITH_MESSAGES
from kota_core import JSON, Call, Gateway, Handler, StartupError, TextFile

_FIRST_BRIDGE_SECONDS = 30
_KNOCK_SECONDS = 2
_QUIET_SECONDS = 0.5
_POLL_SECONDS = 0.005
# A person takes minutes between two commands, and expects a server to remember the first.
_LINGER_SECONDS, _SHELL_LINGER_SECONDS = 60, 900


class Host:
    def __init__(self, gateway: Gateway, state: str, linger: float | None) -> None:
        self._gateway = gateway
        self._state = Path(state)
        self._linger = _LINGER_SECONDS if linger is None else linger
        self._shell_linger = _SHELL_LINGER_SECONDS if linger is None else linger
        self._stop_at = 0.0
        self._knock, self._answer = secrets.token_hex(16), secrets.token_hex(16)
        self._lifelines: set[asyncio.StreamWriter] = set()
        self._calls = 0

    async def count(self, call: Call, proceed: Handler) -> JSON:
        self._calls += 1
        try:
            return await proceed(call)
        finally:
            self._calls -= 1

    def retire_if_replaced(self) -> None:
        """After an upgrade, a new gateway announces itself in this one's place."""
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            if json.loads(self._state.read_bytes())["knock"] != self._knock and self._server.is_serving():
                self._server.close()
                self._timer.cancel()
                for writer in self._lifelines:
                    writer.write(RETIRING)
                self._stop_when_quiet(was_quiet=False)

    def _stop_when_quiet(self, was_quiet: bool) -> None:
        if was_quiet and not self._calls:
            self._stop()
        else:
            self._timer = asyncio.get_running_loop().call_later(_QUIET_SECONDS, self._stop_when_quiet, not self._calls)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        if not (token := self._gateway.environ.get("MCP_AUTH_TOKEN")):
            raise StartupError("A shared gateway needs a token. Let `kota stdio --shared` start it.")
        self._server = await asyncio.start_server(self._hold, "127.0.0.1", 0)
        facts = {
            "pid": os.getpid(),
            "url": self._gateway.process.address,
            "token": token,
            "build": installed_build(self._gateway),
            "takes_messages": True,  # a bridge of 0.2.0 that runs through an upgrade joins no other
        }
        facts |= {"lifeline": self._server.sockets[0].getsockname()[1], "knock": self._knock, "answer": self._answer}
        self._state.unlink(missing_ok=True)  # a new file is its owner's alone, whatever mode the last one had
        TextFile(self._state).update_text(lambda _: json.dumps(facts))
        self._timer = asyncio.get_running_loop().call_later(_FIRST_BRIDGE_SECONDS, self._stop)
        try:
            yield
        finally:
            self._timer.cancel()
            self._withdraw()
            for writer in self._lifelines:
                writer.close()
            if (
                not self._gateway.process.is_stopping
            ):  # this plugin was disabled, and nothing else would ever stop the gateway
                asyncio.get_running_loop().call_later(1, signal.raise_signal, signal.SIGTERM)

    async def _hold(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.IncompleteReadError):
            knock = await asyncio.wait_for(reader.readexactly(len(self._knock)), _KNOCK_SECONDS)
            is_open = self._server.is_serving() and not self._gateway.process.is_stopping
            if not (is_open and hmac.compare_digest(knock, self._knock.encode())):
                return
            self._timer.cancel()
            self._lifelines.add(writer)
            loop, linger = asyncio.get_running_loop(), self._linger
            try:
                writer.write(self._answer.encode())
                purpose = await reader.read(1)
                options = json.loads(await reader.readuntil()) if purpose == WITH_MESSAGES else None
                if await self._is_ready():
                    writer.write(b"\n")
                    linger = self._shell_linger if purpose == FROM_SHELL else linger
                    await (reader.read(1) if options is None else self._gateway.serve_stream(reader, writer, options))
            finally:
                self._lifelines.discard(writer)
                self._stop_at = max(self._stop_at, loop.time() + linger)
                if not self._lifelines and self._server.is_serving():
                    self._timer = loop.call_at(self._stop_at, self._stop)

    async def _is_ready(self) -> bool:
        """Wait until every plugin has started. False if this gateway is on its way out by then."""
        while self._server.is_serving() and not self._gateway.process.is_stopping:
            if self._gateway.process.is_listening:
                return True
            await asyncio.sleep(_POLL_SECONDS)
        return False

    def _withdraw(self) -> None:
        # The file may be a successor's by now.
        with contextlib.suppress(OSError):
            if self._knock in self._state.read_text():
                self._state.unlink()
        self._server.close()

    def _stop(self) -> None:
        self._withdraw()
        signal.raise_signal(signal.SIGTERM)
