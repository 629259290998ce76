"""Finding out whether the next resident would start, before the open sessions depend on it."""

import asyncio
import subprocess
from collections.abc import Hashable, Mapping

from kota_core import Gateway
from kota_resident._code import packages, stamp
from kota_resident._stdio_command import stdio_command

_SECONDS = 15
# A file that keeps changing must not keep sessions from a new guard.
_MOST_TRIALS = 3


async def refusal_of_a_start(gateway: Gateway, environ: Mapping[str, str]) -> str | None:
    """An editor may save again while a trial runs, which then says nothing about the next start."""
    for _ in range(_MOST_TRIALS):
        files = what_a_start_reads(gateway)
        if (problem := await _one_trial(gateway, environ)) or files == what_a_start_reads(gateway):
            return problem
    return None


async def _one_trial(gateway: Gateway, environ: Mapping[str, str]) -> str | None:
    """A crash or a hang is none, since a resident leaves out the plugin that causes it."""
    command = stdio_command(gateway, "kota_core.transport")  # in its own process, with no stub
    try:
        done = await asyncio.to_thread(
            subprocess.run, command, input=b"", capture_output=True, env=environ, timeout=_SECONDS
        )
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None
    _, found, words = f"\n{done.stderr.decode(errors='replace')}".rpartition("\nkota: ")
    return words.strip() if found and done.returncode == 1 else None


def what_a_start_reads(gateway: Gateway) -> Hashable:
    """It changes with an edit that may mend a refusal."""
    home = gateway.home
    paths = [home / "kota.toml", home / ".env", home / "guards", *sorted(home.glob("*.json")), gateway.process.config]
    return *(stamp(str(path)) for path in paths if path), *packages().values()
