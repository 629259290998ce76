"""Where stubs reach a resident, and who may."""

import asyncio
import contextlib
import hmac
import os
import socket
import sys
import time
from pathlib import Path

from kota_core import StartupError
from kota_resident._stub.address import at_path, confinement, connect, is_own_user
from kota_resident._stub.link import Link

_KNOCK_SECONDS = 2
_BACKLOG = 1024


def sockets_in(folder: Path) -> list[Path]:
    """One for each resident, and for some that were killed."""
    return sorted(folder.glob("*.sock"))


class Door:
    def __init__(self, folder: Path, key: str) -> None:
        self.folder = folder
        self._socket_file = folder / f"{os.getpid()}-{os.urandom(3).hex()}.sock"
        self._name_file, self._lock_file = folder / f"{key}.name", folder / f"{key}.lock"
        self._knock, self._answer = (os.urandom(16).hex().encode() for _ in range(2))
        self._confinement = confinement("self")
        try:
            self._clear_dead()
            self._listener = self._listen()
            self._name_file.write_text(self._socket_file.name)
        except OSError as error:
            raise StartupError(f"It cannot listen in {folder}: {error}") from None

    @property
    def has_name(self) -> bool:
        """Whether new stubs find this one."""
        try:
            return self._name_file.read_text() == self._socket_file.name and self._socket_file.exists()
        except FileNotFoundError:
            return False
        except OSError:  # such as too many open files, which says nothing of the name
            return True

    def give_up_name(self) -> None:
        """The next stub starts another resident. `kota stop` still finds this one."""
        with contextlib.suppress(OSError):
            if self._name_file.read_text() == self._socket_file.name:
                self._lock_file.unlink(missing_ok=True) if sys.platform != "win32" else None
                self._name_file.unlink()

    def close(self) -> None:
        self.give_up_name()
        with contextlib.suppress(OSError):
            self._socket_file.unlink()
        self._listener.close()

    async def accept(self) -> socket.socket:
        return (await asyncio.get_running_loop().sock_accept(self._listener))[0]

    async def owners_link(self, visitor: socket.socket) -> Link | None:
        """None for anyone else."""
        if sys.platform != "win32":
            return Link(visitor) if is_own_user(visitor) else None
        loop = asyncio.get_running_loop()
        knock = await asyncio.wait_for(loop.sock_recv(visitor, len(self._knock)), _KNOCK_SECONDS)
        if not hmac.compare_digest(knock, self._knock):
            return None
        await loop.sock_sendall(visitor, self._answer)
        visitor.setblocking(False)
        return Link(visitor)

    def is_confined_alike(self, link: Link) -> bool:
        """A stub looks only for a resident that is. This is for a program that has picked a socket by itself."""
        if sys.platform != "linux":
            return True
        pid = memoryview(link.socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)).cast("i")[0]
        return confinement(pid) == self._confinement

    def _listen(self) -> socket.socket:
        if sys.platform == "win32":
            listener = socket.create_server(("127.0.0.1", 0), backlog=_BACKLOG)
            self._socket_file.write_bytes(b"%d %s %s" % (listener.getsockname()[1], self._knock, self._answer))
        else:
            listener = socket.socket(socket.AF_UNIX)
            at_path(listener.bind, str(self.folder), self._socket_file.name)
            listener.listen(_BACKLOG)
            self._socket_file.chmod(0o600)
        listener.setblocking(False)
        return listener

    def _clear_dead(self) -> None:
        for path in sockets_in(self.folder):
            with contextlib.suppress(OSError):
                # A young one may be about to listen.
                if time.time() - path.stat().st_mtime > _KNOCK_SECONDS:
                    link.close() if (link := connect(str(self.folder), path.name)) else path.unlink()
