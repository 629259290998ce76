"""Starting a program as a child of a client's own process."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Protocol


class Programs(Protocol):
    """A program that starts this way has its client's limits, confinement and permissions, and outlives the gateway."""

    has_moved: bool
    """True once the client has gone on to another gateway. Its programs are that one's, and must not be signalled."""

    async def start(
        self, protocol: asyncio.SubprocessProtocol, command: Sequence[str], env: Mapping[str, str], cwd: str | None
    ) -> None:
        """As `loop.subprocess_exec` with `start_new_session`. Raises `OSError`."""

    async def resume(self, protocol: asyncio.SubprocessProtocol, pid: int) -> bool:
        """The same for one that was started for an earlier gateway. False if it has ended."""
