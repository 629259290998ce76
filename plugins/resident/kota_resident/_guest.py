"""One stub's stay with the resident, from its welcome to its end or its move to the next resident."""

import asyncio
import contextlib
import io
import os
import socket
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from kota_core import JSON, Connection, Endpoint, Gateway, KotaError, Origin, printable
from kota_core.transport import working_for
from kota_resident import _record
from kota_resident._clients import Clients
from kota_resident._conversation import Conversation
from kota_resident._line import Line
from kota_resident._outlet import Outlet, new_stage
from kota_resident._output import Output
from kota_resident._programs import StubsPrograms
from kota_resident._streams import Streams

# For `echo … | kota stdio`, which closes stdin before the answer is ready.
_LAST_ANSWERS_SECONDS = 2
_FLUSH_SECONDS = 0.5
_SERVERS_SECONDS = 11


class _Ending(NamedTuple):
    patience: float
    """How long its calls may still take."""
    code: int | None = 0
    """The stub's exit code. With None it goes on to the next resident."""


class Guest:
    def __init__(self, gateway: Gateway, line: Line, facts: JSON, output: Output, clients: Clients) -> None:
        self.connection: Connection | None = None
        self.environ: dict[str, str] = facts["environ"]
        self._gateway, self._line, self._facts, self._output, self._clients = gateway, line, facts, output, clients
        self._drain_timeout = gateway.process.settings.drain_timeout
        self._programs = StubsPrograms(line)
        self._ending: asyncio.Future[_Ending] = asyncio.get_running_loop().create_future()
        self._hurry = asyncio.Event()
        self._streams: Streams | None = None
        self._is_held = self._has_begun = False

    @property
    def is_staying(self) -> bool:
        return not self._ending.done()

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Leave new calls unread meanwhile."""
        self._is_held = True
        self._follow_hold()
        try:
            yield
        finally:
            self._is_held = False
            self._follow_hold()

    def _follow_hold(self) -> None:
        if self._streams and self._has_begun and self.is_staying:
            self._streams.stop_reading() if self._is_held else self._streams.start_reading()

    def end(self, patience: float) -> None:
        """Finish its calls, refuse new ones, and have its stub exit."""
        self._decide(_Ending(patience))

    def move(self, patience: float) -> None:
        """Finish its calls, leave new ones unread, and have its stub find the next resident."""
        if self._streams and self.is_staying:
            self._streams.stop_reading()
        self._decide(_Ending(patience, None))

    def dismiss(self, why: str) -> None:
        """At once, as the resident's last act."""
        self._line.say(f"kota: {why}\n")
        self._line.send("bye", 1)

    async def stay(self, folder: str, before_bye: Callable[[], Awaitable[None]]) -> None:
        try:
            if handed := await self._welcome(folder):
                await self._serve(*handed, before_bye)
        finally:
            self.end(0)
            self._programs.let_go()

    async def _welcome(self, folder: str) -> tuple[io.RawIOBase, Outlet, _record.Record] | None:
        """A stub that has waited too long for this serves by itself, so the streams come only afterwards."""
        link, name = self._line.link, f"Local\\kota-{os.urandom(16).hex()}"
        memory = (
            [] if self._facts["is_resumed"] or sys.platform == "win32" else [_record.new_memory(folder), *new_stage()]
        )
        try:
            link.send(("welcome", os.getpid(), self._drain_timeout, name, _record.SIZE), memory)
            while (message := await self._line.receive()) and message[0] == "child":
                self._programs.hear(*message)
        except ConnectionError:
            return None
        finally:
            for each in memory:
                os.close(each)
        if message is None:
            return None
        if sys.platform == "win32":
            with socket.fromshare(message[1]) as relay:
                relay.setblocking(False)
                return relay.makefile("rb", 0), Outlet(relay.makefile("wb", 0), []), _record.Record(message[2])
        reading, writing, record, *stage = link.take(5)
        for each in (reading, writing):
            os.set_blocking(each, False)
        return io.FileIO(reading, "r"), Outlet(io.FileIO(writing, "w"), stage), _record.Record(record)

    async def _serve(
        self, reading: io.RawIOBase, outlet: Outlet, record: _record.Record, before_bye: Callable[[], Awaitable[None]]
    ) -> None:
        self._streams = streams = Streams(reading, outlet, record)
        with contextlib.closing(streams):
            conversation = self._open(streams, record)
            connection = conversation.connection
            with working_for(connection):
                listening = asyncio.create_task(self._listen())
            try:
                with working_for(connection):
                    await self._begin(conversation)
                    ending = await self._ending
                    await self._finish_calls(conversation, ending)
                is_last = ending.code is not None
                await streams.flush(_FLUSH_SECONDS + (0 if is_last else ending.patience), is_last=is_last)
                conversation.stop_saving()
                streams.close()
                if ending.code is None and not self._hurry.is_set():
                    self._programs.has_moved = True
                    self._line.close()
                    self._programs.let_go()
                connection.close()
                await self._programs.ended(_SERVERS_SECONDS)
                await before_bye()
                self._line.send("bye", ending.code or 0)
                await self._line.flush(_FLUSH_SECONDS)
            finally:
                conversation.stop_saving()
                connection.close()
                listening.cancel()
                self._output.stop_listening(connection)

    def _open(self, streams: Streams, record: _record.Record) -> Conversation:
        facts, loop = self._facts, asyncio.get_running_loop()
        flags: dict[str, Any] = facts["flags"]
        endpoint = Endpoint.of(flags | {"folder": facts["folder"] or ""})
        origin = Origin(
            folder=Path(facts["folder"]) if facts["folder"] else None,
            environ=self.environ,
            client=self._clients.session_for(facts["parent"], endpoint, (record.notes.read() or {}).get("session")),
            pid=facts["pid"],
            programs=None if sys.platform == "win32" else self._programs,
        )
        conversation = Conversation(self._gateway, origin, endpoint, streams, record.notes)
        self.connection = connection = conversation.connection

        def on_end() -> None:
            conversation.lines.flush()
            self.end(max(self._drain_timeout, _LAST_ANSWERS_SECONDS))

        def on_congestion(is_congested: bool) -> None:
            connection.is_congested = is_congested

        def say(text: str) -> None:
            if threading.current_thread() is threading.main_thread():
                self._line.say(text)  # and so ahead of the answer that it is about
                return
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._line.say, text)

        streams.on_end, streams.on_congestion, streams.on_data = on_end, on_congestion, conversation.reader()
        self._output.listen(connection, flags.get("log_level") or connection.environ.get("LOG_LEVEL") or "info", say)
        return conversation

    async def _begin(self, conversation: Conversation) -> None:
        try:
            await conversation.connection.admit()
        except KotaError as error:
            if not self._facts["is_resumed"]:  # which learns of it call by call, as it would have without a move
                self._line.say(f"kota: {self._gateway.secrets.redact(printable(str(error)))}\n")
                self._decide(_Ending(0, 1))
        if self._facts["is_resumed"]:
            await conversation.resume()
        self._has_begun = True
        self._follow_hold()

    async def _finish_calls(self, conversation: Conversation, ending: _Ending) -> None:
        conversation.refusal = "KOTA is stopping. The call was not run."
        if ending.code is None:
            conversation.is_moving = True
        draining = asyncio.create_task(conversation.connection.drain(ending.patience))
        hurrying = asyncio.create_task(self._hurry.wait())
        await asyncio.wait([draining, hurrying], return_when=asyncio.FIRST_COMPLETED)
        for each in (draining, hurrying):
            each.cancel()
        await conversation.connection.drain(0)

    async def _listen(self) -> None:
        while message := await self._line.receive():
            if message[0] == "leave":
                self._note_hurry()
                if self._ending.done():
                    asyncio.get_running_loop().call_later(self._drain_timeout, self._hurry.set)
                self.end(self._drain_timeout)
            else:
                self._programs.hear(*message)
        self._hurry.set()  # it was killed
        self._note_hurry()
        self.end(0)

    def _note_hurry(self) -> None:
        if self.connection:
            self.connection.is_hurried = True

    def _decide(self, ending: _Ending) -> None:
        if not self._ending.done():
            self._ending.set_result(ending)
