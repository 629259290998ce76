"""Checking each server before its client comes to depend on it, and signing in where that is needed."""

import asyncio
import shlex
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

from kota_clients._launch import kota_program
from kota_clients._output import confirm, count
from kota_clients._setup.plan import Step
from kota_clients._setup.trial import count_tools
from kota_core import Gateway, KotaError, decode_json
from kota_toolbox import Toolboxes

_AT_A_TIME = 4
_ASKS_FOR_SIGN_IN = "kota auth "


async def check(gateway: Gateway, steps: list[Step], arguments: Namespace) -> set[str]:
    """Leave in place the entries whose server fails. Returns the servers that only wait for a sign-in."""
    groups: dict[tuple[str, Path], list[Step]] = {}
    for step in steps:
        if step.entry and step.server:
            groups.setdefault((step.server.name, step.folder or Path.cwd()), []).append(step)
    if groups:
        print(f"Checking {count(len(groups), 'server')}…", file=sys.stderr, flush=True)
    turns, waiting, declined = asyncio.Semaphore(_AT_A_TIME), set(), set()

    async def attempt(name: str, folder: Path) -> str | None:
        first = groups[name, folder][0]
        assert first.entry and first.server
        async with turns:
            # Such a server may list its tools to anyone, and refuse only the calls.
            if isinstance(first.server.entry.get("oauth"), dict) and not await _is_signed_in(gateway, name):
                return _ASKS_FOR_SIGN_IN
            try:
                tools = await count_tools(first.entry, folder)
            except KotaError as error:
                return " ".join(str(error).split())
        for step in groups[name, folder]:
            step.tools = tools
        return None

    problems = await asyncio.gather(*(attempt(*key) for key in groups))
    for (name, folder), problem in zip(groups, problems, strict=True):
        if problem and _ASKS_FOR_SIGN_IN in problem and name not in declined:
            if await _sign_in(gateway, name, arguments):
                problem = await attempt(name, folder)
            else:
                declined.add(name)
        if problem and _ASKS_FOR_SIGN_IN in problem:
            waiting.add(name)
            problem = f"it needs a sign-in of KOTA's own; run `kota auth {shlex.quote(name)}`, then `kota setup` again"
        elif problem:
            problem = f"it did not start through KOTA: {problem}"
        for step in groups[name, folder] if problem else ():
            step.leave(problem or "")
    return waiting


def _auth(gateway: Gateway, *words: str) -> list[str]:
    """This process collected its logins before the new servers were in the config, so another one does the work."""
    return [kota_program(), "--config", str(gateway.service(Toolboxes).config_path), "auth", *words]


async def _is_signed_in(gateway: Gateway, name: str) -> bool:
    done = await asyncio.to_thread(subprocess.run, _auth(gateway, "status", name, "--json"), capture_output=True)
    return done.returncode != 0 or decode_json(done.stdout)["logins"][0]["status"].startswith(("signed in", "uses"))


async def _sign_in(gateway: Gateway, name: str, arguments: Namespace) -> bool:
    if arguments.yes or not confirm(f"{name} needs a sign-in of KOTA's own. Sign in now?"):
        return False
    command = _auth(gateway, name, *["--paste"] * arguments.paste)
    return (await asyncio.to_thread(subprocess.run, command, stdout=sys.stderr)).returncode == 0
