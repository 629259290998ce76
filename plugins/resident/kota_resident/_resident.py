"""The resident's life: whom it takes in, when it makes way for another, and when it ends."""

import asyncio
import contextlib
import gc
import logging
import os
import socket
import sys
import time
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

from kota_core import JSON, Gateway, KotaError, new_gateway
from kota_core.transport import follow_callers_onto_threads, stop_on_signals
from kota_resident import folder_of_sockets
from kota_resident._clients import Clients
from kota_resident._code import packages
from kota_resident._door import Door
from kota_resident._guest import Guest
from kota_resident._hooks import FLUSHES
from kota_resident._launch import Start
from kota_resident._line import Line
from kota_resident._trial import refusal_of_a_start, what_a_start_reads

log = logging.getLogger("kota")

_LOOK_SECONDS = 0.25
_CODE_SECONDS = 2
_FIRST_STUB_SECONDS = 10
_HELLO_SECONDS = 20
_FLUSH_SECONDS = 1.5
# A client starts all its entries at once.
_RETRY_SECONDS = 2
# Under an old guard, calls in flight get this long. Later ones wait for the next resident meanwhile.
_MOVE_SECONDS = 10
# What refuses a start may pass without an edit, as when a database comes back.
_NEXT_TRIAL_SECONDS = 60
STOP_SECONDS = 120


class Resident:
    def __init__(self, gateway: Gateway, start: Start, linger: float) -> None:
        self._gateway, self._process, self._start, self._linger = gateway, gateway.process, start, linger
        self._clients = Clients(gateway)
        self._guests: set[Guest] = set()
        self._visits: set[asyncio.Task[None]] = set()
        self._stoppers: list[Line] = []
        self._stays_until = time.monotonic() + max(linger, _FIRST_STUB_SECONDS)
        self._has_had_a_guest = self._lacks_a_guard = False
        self._has_old_guards = asyncio.Event()
        self._is_due = asyncio.Event()
        self._packages, self._code_seen_at = packages(), time.monotonic()
        self._guards_seen_in = self._packages

    async def run(self) -> None:
        gateway, signalled = self._gateway, stop_on_signals()
        self._process.address, self._process.is_resident = "stdio", True
        follow_callers_onto_threads()
        _ = gateway.cache_dir  # now, since variables choose it
        async with gateway:
            self._home = _HeldFolder(gateway.home)
            self._door = Door(Path(folder_of_sockets(str(gateway.home))), self._start.key)
            self._process.is_listening = True
            self._process.listeners.append(self._follow_settings)
            self._start.code.has_changed()
            self._start.succeed()
            self._retried_at = time.monotonic()
            gc.freeze()  # what exists by now lives as long as the process, so the collector need not walk it again
            duties = self._accept(), self._move_all_on(signalled), self._move_all_to_new_guards()
            tasks = [asyncio.create_task(each) for each in duties]
            try:
                await self._until_unneeded()
            finally:
                self._process.is_listening = False
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
                self._door.close()

    async def _until_unneeded(self) -> None:
        while self._visits or (self._process.is_listening and time.monotonic() < self._stays_until):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._is_due.wait(), _LOOK_SECONDS)
            self._is_due.clear()
            if self._home.is_gone:
                self._vanish()
            if self._process.is_listening and not self._door.has_name:
                self._retire()
            if time.monotonic() > self._code_seen_at + _CODE_SECONDS:
                self._follow_packages()

    def _vanish(self) -> None:
        """With no orderly stop, whose logs and records would make the home anew. The reaper ends its own servers."""
        for guest in self._guests:
            guest.dismiss(f"{self._gateway.home} is gone.")
        os._exit(0)

    def _retire(self) -> None:
        """New sessions get a new resident. This one ends with its last."""
        self._door.give_up_name()
        self._process.is_listening = False
        self._is_due.set()
        self._process.changed()

    def _move_all(self, patience: float) -> None:
        self._retire()
        for guest in self._guests:
            guest.move(patience)

    async def _move_all_on(self, signalled: asyncio.Event) -> None:
        await signalled.wait()
        self._move_all(self._process.settings.drain_timeout)

    async def _move_all_to_new_guards(self) -> None:
        """A stub that has moved cannot come back, so an edit that refuses a start would end every session."""
        tried, tried_at = None, 0.0
        while await self._has_old_guards.wait() and any(guest.is_staying for guest in self._guests):
            files = what_a_start_reads(self._gateway)
            if files != tried or time.monotonic() > tried_at + _NEXT_TRIAL_SECONDS:
                with contextlib.ExitStack() as held:
                    for guest in self._guests if files != tried else ():
                        held.enter_context(guest.held())
                    environ = {**next(iter(self._guests)).environ, **self._start.variables.own}
                    if problem := await refusal_of_a_start(self._gateway, environ):
                        self._gateway.warn(f"{problem} Open sessions keep their old guards until that is mended.")
                    else:
                        self._move_all(_MOVE_SECONDS)
                tried, tried_at = files, time.monotonic()
            await asyncio.sleep(_CODE_SECONDS)

    def _follow_settings(self) -> None:
        if self._lacks_a_guard or any(self._process.old_settings.values()):
            self._has_old_guards.set()
        else:
            self._has_old_guards.clear()
        if self._process.old_settings and self._process.is_listening:
            self._retire()

    def _follow_code(self) -> None:
        if not self._process.has_old_code and self._start.code.has_changed():
            self._process.has_old_code = True
            self._retire()

    def _follow_packages(self) -> None:
        """Sessions may keep old code, but must not go without a guard that was installed since."""
        before, self._packages, self._code_seen_at = self._packages, packages(), time.monotonic()
        if self._packages != self._guards_seen_in:
            self._follow_code()
            if self._packages == before:  # the installer has finished
                self._guards_seen_in = self._packages
                with contextlib.suppress(KotaError):
                    self._lacks_a_guard = bool(_guards_of(new_gateway()) - _guards_of(self._gateway))
                    self._follow_settings()

    async def _accept(self) -> None:
        while True:
            try:
                self._spawn(self._visit(await self._door.accept()))
            except OSError as error:
                log.warning("The resident cannot take a client: %s", error)
                await asyncio.sleep(1)

    def _spawn(self, visit: Coroutine[Any, Any, None]) -> None:
        def forget(task: asyncio.Task[None]) -> None:
            self._visits.discard(task)
            self._is_due.set()
            if not task.cancelled() and task.exception():
                log.error("A client's connection failed", exc_info=task.exception())

        self._visits.add(task := asyncio.create_task(visit))
        task.add_done_callback(forget)

    async def _visit(self, visitor: socket.socket) -> None:
        line = None
        try:
            if link := await self._door.owners_link(visitor):
                hello = await asyncio.wait_for((line := Line(link)).receive(), _HELLO_SECONDS)
                if hello == ("stop",):
                    self._stop_for(line)
                elif hello and (refusal := await self._refusal(line, hello[1])):
                    line.send(*refusal)
                elif hello:
                    await self._host(line, hello[1])
        except (TimeoutError, ConnectionError):
            pass
        finally:
            if line not in self._stoppers:  # which learn of this process's end by their line's
                (line or visitor).close()

    async def _refusal(self, line: Line, facts: JSON) -> tuple[object, ...] | None:
        if not self._door.is_confined_alike(line.link):
            return ("alone",)
        await self._gateway.apply_edits()
        self._follow_code()
        if not self._process.is_listening:
            return ("again",)
        if differing := self._start.variables.differing(facts["environ"]):
            return "elsewhere", differing
        # A start of its own refuses, or warns, in the words that the manual gives.
        return ("alone",) if self._process.broken_edits and not facts["is_resumed"] else None

    async def _host(self, line: Line, facts: JSON) -> None:
        self._guests.add(guest := Guest(self._gateway, line, facts, self._start.output, self._clients))
        self._start.variables.lend_ambient(facts["environ"])
        if not self._has_had_a_guest:
            self._has_had_a_guest, self._stays_until = True, 0
        if not facts["is_resumed"] and time.monotonic() > self._retried_at + _RETRY_SECONDS:
            self._retried_at = time.monotonic()
            self._spawn(self._retry_failed_plugins())
        try:
            await guest.stay(str(self._door.folder), self._flush_if_last)
        finally:
            self._guests.remove(guest)
            linger = max(self._linger, guest.connection.linger if guest.connection else 0)
            self._stays_until = max(self._stays_until, time.monotonic() + linger)

    async def _flush_if_last(self) -> None:
        """Once the last stub has ended, its user may copy or delete the home."""
        if not any(guest.is_staying for guest in self._guests):
            flushes = asyncio.gather(*(flush() for flush in self._gateway.collect(FLUSHES)), return_exceptions=True)
            await asyncio.wait([flushes], timeout=_FLUSH_SECONDS)

    async def _retry_failed_plugins(self) -> None:
        """Restarting a client must give one another try, as it does where each has a process of its own."""
        for row in self._gateway.bundles.describe()["bundles"]:
            with contextlib.suppress(KotaError):  # it has been logged
                if "error" in row:
                    await self._gateway.bundles.enable(row["key"], persist=False)

    def _stop_for(self, line: Line) -> None:
        self._stoppers.append(line)
        line.send("stopping", os.getpid(), len(self._process.sessions))
        self._retire()
        for guest in self._guests:
            guest.end(max(STOP_SECONDS, self._process.settings.drain_timeout))


class _HeldFolder:
    def __init__(self, path: Path) -> None:
        self._path = path
        # While it is open, no new folder can get its number. Windows would not let it be deleted meanwhile.
        self._status = os.stat(path) if sys.platform == "win32" else os.fstat(os.open(path, os.O_RDONLY))

    @property
    def is_gone(self) -> bool:
        try:
            return not os.path.samestat(os.stat(self._path), self._status)
        except OSError as error:
            return isinstance(error, FileNotFoundError | NotADirectoryError)


def _guards_of(gateway: Gateway) -> set[str]:
    return {key for key, plugin in gateway.bundles.installed.items() if plugin.guard}
