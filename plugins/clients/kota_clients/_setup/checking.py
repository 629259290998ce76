"""Checking each server before its client comes to depend on it, and signing in where that is needed."""

import asyncio
import shlex
import sys
from argparse import Namespace
from pathlib import Path

from kota_clients._output import count
from kota_clients._setup.plan import Step
from kota_clients._setup.sign_ins import may_lose_a_sign_in, sign_in
from kota_clients._setup.trial import count_tools
from kota_core import Gateway, KotaError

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
        assert first.entry
        async with turns:
            if await may_lose_a_sign_in(gateway, name):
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
            if await sign_in(gateway, name, arguments):
                problem = await attempt(name, folder)
            else:
                declined.add(name)
        if problem and _ASKS_FOR_SIGN_IN in problem:
            waiting.add(name)
            problem = f"KOTA needs a sign-in of its own; run `kota auth {shlex.quote(name)}`, then `kota setup` again"
        elif problem:
            problem = f"it did not start through KOTA: {problem}"
        for step in groups[name, folder] if problem else ():
            step.leave(problem or "")
    return waiting
