"""Starting a server anew under its clients."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from kota_core import JSON, KotaError

if TYPE_CHECKING:
    from kota_toolbox._upstream.server import Server

# Whoever types the command may do so because a call hangs.
_PATIENCE_SECONDS = 10
_AT_A_TIME = 4


async def restart_all(runs: Sequence["Server"], *, even_if_unknown: bool = False) -> JSON:
    """One that is stopped is started only to learn its lists, and only if a client may have the old ones."""
    runs = [run for run in runs if run.host.gateway.gate.is_server_on(run.config.name)]
    turns, errors = asyncio.Semaphore(_AT_A_TIME), set()
    due = [run for run in runs if even_if_unknown or run.state != "stopped" or (run.offer.listing and run.has_a_client)]

    async def restart(run: "Server") -> None:
        async with turns:
            try:
                await run.restart("`kota restart` was run.", _PATIENCE_SECONDS)
            except KotaError as error:
                errors.add(str(error))

    for run in runs:
        run.offer.forget_cached()
    await asyncio.gather(*map(restart, due))
    return {"runs": len(due), "errors": sorted(errors)}
