"""Starting children, and seeing to it that none outlives the gateway."""

import asyncio
import contextlib
import itertools
import os
import signal
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable

from kota_core import Connection, Gateway, Link, LinkError, LinkEvents, ServerSpec
from kota_stdio import _tree
from kota_stdio._batch import through_cmd
from kota_stdio._clients_child import ClientsChild
from kota_stdio._launch import child_environment, command_line
from kota_stdio._link import ChildLink

if sys.platform == "win32":
    from kota_stdio import _job

# A child gets this long to go after its stdin closes, and as long again after SIGTERM: what the SDKs give it.
_GRACE_SECONDS = 2
# Where KOTA stands in for a client that may be more patient. One that is not says so with a signal.
_DIRECT_GRACE_SECONDS = 5


class StdioConnector:
    types = ("stdio",)
    local = True

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._mark = os.urandom(12).hex()
        self._numbers = itertools.count()
        self._links: set[ChildLink] = set()
        self._reaped: set[ChildLink] = set()
        """Those that this process has started itself."""
        self._job_enders: dict[ChildLink, Callable[[], None]] = {}
        self._reaper: subprocess.Popen[bytes] | None = None

    async def connect(self, server: ServerSpec, events: LinkEvents) -> Link:
        environment = child_environment(server.options, server.environ)
        command = command_line(server.options, environment)
        if sys.platform == "win32" and command[0].lower().endswith((".cmd", ".bat")):
            command, environment = through_cmd(command, environment)
        try:
            if (connection := server.connection) and (programs := connection.origin.programs):
                return await self._through_client(
                    ClientsChild(server, connection, programs, command, environment), server, events
                )
            return await self._own_child(server, events, command, environment)
        except (OSError, ValueError) as error:
            raise LinkError(f"could not be run ({command[0]}): {error}.", delivered=False) from None

    async def _through_client(self, child: ClientsChild, server: ServerSpec, events: LinkEvents) -> ChildLink:
        """It is not the reaper's, since it is meant to outlive this gateway."""

        def new_link(mark: str | None) -> ChildLink:
            async def end() -> None:
                if not child.programs.has_moved:
                    child.forget(link.pid)
                    await self._end(link, mark, server.connection)
                self._links.discard(link)

            link = ChildLink(server.is_congested, events, server.max_message_bytes, end, child.note_cut)
            return link

        self._links.add(link := await child.connect(new_link))
        return link

    async def _own_child(
        self, server: ServerSpec, events: LinkEvents, command: list[str], environment: dict[str, str]
    ) -> ChildLink:
        mark = f"{self._mark}-{next(self._numbers)}-" if server.options.get("endDetached", True) else None
        link = ChildLink(
            server.is_congested, events, server.max_message_bytes, lambda: self._end(link, mark, server.connection)
        )
        self._links.add(link)
        self._reaped.add(link)
        self._tell_reaper("")
        try:
            await self._start(
                link, command, environment | ({_tree.MARK: mark} if mark else {}), server.options.get("cwd")
            )
        except (OSError, ValueError):
            self._links.discard(link)
            self._reaped.discard(link)
            self._dismiss_idle_reaper()
            raise
        self._tell_reaper(f"+{link.pid}\n")
        return link

    async def _start(self, link: ChildLink, command: list[str], environment: dict[str, str], cwd: str | None) -> None:
        run = asyncio.get_running_loop().subprocess_exec
        if sys.platform == "win32":
            await run(lambda: link, *command, env=environment, cwd=cwd, creationflags=_job.CREATE_SUSPENDED)
            self._job_enders[link] = _job.confine_and_resume(link.pid)
        else:
            await run(lambda: link, *command, env=environment, cwd=cwd, start_new_session=True)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            # At shutdown its servers are being stopped anyway, and have not failed.
            why = None if self._gateway.process.is_stopping else "was stopped with its connector."
            await asyncio.gather(*(link.abort(why) if why else link.close() for link in list(self._links)))

    async def _end(self, link: ChildLink, mark: str | None, connection: Connection | None) -> None:
        grace = await _wait_for_exit(link, connection)
        if sys.platform == "win32":
            if end_job := self._job_enders.pop(link, None):
                end_job()
        else:
            # Also when the child itself has gone: killing `npx` leaves its `node`.
            if _tree.signal_group(link.pid, signal.SIGTERM):
                await asyncio.wait([link.exited], timeout=grace)
                await asyncio.sleep(0.05)
                _tree.signal_group(link.pid, signal.SIGKILL)
            if mark:
                await asyncio.to_thread(_tree.kill_marked, mark)
        await asyncio.wait([link.exited], timeout=0.25)
        self._links.discard(link)
        if link in self._reaped:
            self._reaped.remove(link)
            self._tell_reaper(f"-{link.pid}\n")
            self._dismiss_idle_reaper()

    def _tell_reaper(self, line: str) -> None:
        if sys.platform == "win32" or not self._reaped:
            return
        if self._reaper is None or self._reaper.poll() is not None:
            self._reaper = subprocess.Popen(
                [sys.executable, "-I", "-S", _tree.__file__, self._mark],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                env={},
                start_new_session=True,
            )
            line = "".join(f"+{link.pid}\n" for link in self._reaped if link.pid)
        with contextlib.suppress(OSError):
            if self._reaper.stdin:
                self._reaper.stdin.write(line.encode())

    def _dismiss_idle_reaper(self) -> None:
        if self._reaper and not self._reaped:
            reaper, self._reaper = self._reaper, None
            reaper.kill()
            reaper.communicate()


async def _wait_for_exit(link: ChildLink, connection: Connection | None) -> float:
    """Gives the seconds that it was allowed."""
    began = time.monotonic()
    await asyncio.wait([link.exited], timeout=_GRACE_SECONDS)
    while connection and connection.is_direct and not (link.exited.done() or connection.is_hurried):
        if time.monotonic() > began + _DIRECT_GRACE_SECONDS:
            break
        await asyncio.wait([link.exited], timeout=0.05)
    return max(_GRACE_SECONDS, time.monotonic() - began)
