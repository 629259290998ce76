"""A server that its client's own process starts. It outlives a gateway, and the next one takes it up."""

import hashlib
import os
from collections.abc import Callable

from kota_core import Connection, ServerSpec
from kota_core.transport import Programs
from kota_stdio._link import ChildLink
from kota_stdio._tree import MARK


class ClientsChild:
    def __init__(
        self, server: ServerSpec, connection: Connection, programs: Programs, command: list[str], env: dict[str, str]
    ) -> None:
        self.programs = programs
        self._server = server
        self._connection = connection
        self._launch = command, env, server.options.get("cwd")
        self._key = f"program of {server.name}"

    async def connect(self, new_link: Callable[[str | None], ChildLink]) -> ChildLink:
        """`new_link` gets the mark of the program's descendants, if they are to end with it."""
        command, env, cwd = self._launch
        ends_detached = self._server.options.get("endDetached", True)
        launch = hashlib.sha256(ascii([command, sorted(env.items()), cwd, ends_detached]).encode()).hexdigest()
        if (last := self._connection.kept.get(self._key)) and await self.programs.resume(
            link := new_link(last["mark"]), last["pid"]
        ):
            if last["launch"] == launch and not last.get("is_cut") and self._server.on_resume:
                self._server.on_resume()
                return link
            await link.close()
        link = new_link(mark := f"{os.urandom(12).hex()}-" if ends_detached else None)
        await self.programs.start(link, command, env | ({MARK: mark} if mark else {}), cwd)
        self._connection.keep(self._key, {"pid": link.pid, "launch": launch, "mark": mark})
        return link

    def note_cut(self, pid: int, is_cut: bool) -> None:
        """A program that has been sent half a message is of no use to the next gateway."""
        if (kept := self._connection.kept.get(self._key)) and kept["pid"] == pid:
            self._connection.keep(self._key, kept | {"is_cut": is_cut})

    def forget(self, pid: int) -> None:
        if self._connection.kept.get(self._key, {}).get("pid") == pid:
            self._connection.keep(self._key, None)
