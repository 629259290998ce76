"""Steps that other plugins' commands take once servers have been added."""

import shlex
import subprocess
import sys

from kota_clients._launch import kota_program
from kota_core import Gateway, KotaError, ask_yes_or_no
from kota_toolbox import Toolboxes


def _run(gateway: Gateway, words: list[str], *, stdout: int) -> bool:
    """Another process, since this one read the config before the new servers were in it."""
    config = gateway.service(Toolboxes).config_path
    command = [kota_program(), *(["--config", str(config)] if config.exists() else []), *words]
    sys.stdout.flush()
    return subprocess.run(command, stdout=stdout).returncode == 0


def make_offers(gateway: Gateway, *, asks: bool) -> list[str]:
    """Returns a note for each offer that is not taken up."""
    notes = []
    for step, words in filter(None, (offer(gateway) for offer in gateway.collect("kota_setup_offers"))):
        if not (asks and ask_yes_or_no(f"{step}?") and _run(gateway, words, stdout=sys.stderr.fileno())):
            notes.append(f"To {step[0].lower()}{step[1:]}, run `kota {shlex.join(words)}`.")
    return notes


def require_pinning(gateway: Gateway) -> None:
    if not any(command.name == "approve" for command in gateway.collect("kota_commands")):
        raise KotaError("--pin needs the pinning plugin. Run `kota plugins add pinning`.")


def pin(gateway: Gateway, servers: list[str]) -> str | None:
    """Approve these servers' tools as they are now. Returns what went wrong."""
    import glob

    words = ["approve", "--yes", "--", *map(glob.escape, servers)]
    if not servers or _run(gateway, words, stdout=subprocess.DEVNULL):
        return None
    return f"Not all tools were pinned. Mend the cause, and run `kota approve {shlex.join(servers)}`."
