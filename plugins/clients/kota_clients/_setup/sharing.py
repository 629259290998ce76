"""Offering to share servers among sessions, by their key `instances`."""

import asyncio
import sys
from argparse import Namespace
from collections.abc import Collection, Iterable

from kota_clients._documents import KeyPath, read_document
from kota_clients._output import ask, count, say
from kota_clients._record import OWN, SETUPS, Records
from kota_clients._setup.plan import LEFT, Plan, Step
from kota_clients._setup.sharing_checks import doubts, loss_in_a_trial, obstacle, runs_in_clients_folder
from kota_core import JSON, Gateway, KotaError, did_you_mean
from kota_toolbox import Toolboxes

UNSHARED = "per-session"
WAYS = {"one": "one for all sessions", "per-folder": "one for each folder", UNSHARED: "one for each session"}
MEANING = (
    "A shared server runs once for several sessions, which saves memory. They then share whatever it remembers,",
    "such as a browser's tabs or a login. It gets only basic variables and those in its entry, not all of a client's.",
)
_CHOICES = "NAME=per-folder shares it within each folder, and NAME=one everywhere, without a folder to work in."
_AT_A_TIME = 4


def wishes_in(words: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """By server, the way that is wanted. It is empty where that is left to setup."""
    wishes: dict[str, str] = {}
    for word in words:
        name, _, way = word.partition("=")
        if way and way not in WAYS:
            raise KotaError(f"{word}: after = comes one of {', '.join(WAYS)}.{did_you_mean(way, WAYS)}")
        if name not in known and name != "all":
            hint = did_you_mean(name, known) or f" There are: {', '.join(known) or 'none'}."
            raise KotaError(f"{name} is not a server of these clients that goes through KOTA.{hint}")
        wishes = wishes | {name: way} if name in known else dict.fromkeys(known, way) | wishes
    return wishes


def steps_by_server(plan: Plan) -> dict[str, list[Step]]:
    steps: dict[str, list[Step]] = {}
    for step in plan.steps:
        if step.server and step.outcome != LEFT:
            steps.setdefault(step.server.name, []).append(step)
    return steps


async def share(gateway: Gateway, plan: Plan, arguments: Namespace) -> list[JSON]:
    """A row for each server: its `instances`, and `notes` if sharing it was refused or may cost it something."""
    steps, turns = steps_by_server(plan), asyncio.Semaphore(_AT_A_TIME)
    servers = {name: step.server for name, (step, *_) in steps.items() if step.server}
    rows = {name: {"server": name, "instances": s.entry.get("instances", UNSHARED)} for name, s in servers.items()}
    if arguments.share is not None:
        named = {word.partition("=")[0] for word in arguments.share}
        plan.errors += [f"{name} is not shared: it does not go through KOTA." for name in named - {"all", *steps}]
        wishes = wishes_in((w for w in arguments.share if w.partition("=")[0] in ("all", *steps)), steps)
    elif not (arguments.yes or arguments.dry_run or arguments.json) and sys.stdin.isatty():
        named, wishes = set(), _ask([name for name, each in servers.items() if "instances" not in each.entry])
    else:
        return list(rows.values())
    edits: dict[KeyPath, object] = {}

    async def grant(name: str, way: str) -> None:
        server, row = servers[name], rows[name]
        if not way and row["instances"] != UNSHARED:
            return
        way = way or ("per-folder" if runs_in_clients_folder(server) else "one")
        if way == server.entry.get("instances"):
            return
        problem = None if way == UNSHARED else obstacle(server, steps[name], way)
        if not (problem or way == UNSHARED or arguments.dry_run):
            async with turns:
                problem = await loss_in_a_trial(gateway, server, steps[name][0], way)
        if problem:
            row["notes"] = [f"{name} stays at {WAYS.get(row['instances'], row['instances'])}, because {problem}."]
            plan.errors += [f"{name} was not shared as asked. The report says why."] * (name in named)
        else:
            row["instances"] = edits[*server.place, "instances"] = way
            row["notes"] = [] if way == UNSHARED else list(doubts(server, way))

    if (tried := [way for way in wishes.values() if way != UNSHARED]) and not arguments.dry_run:
        print(f"Checking {count(len(tried), 'server')} as shared…", file=sys.stderr, flush=True)
    await asyncio.gather(*(grant(*wish) for wish in wishes.items()))
    if edits and not arguments.dry_run:
        config = gateway.service(Toolboxes).config_path
        try:
            Records(gateway, SETUPS).edit(config, OWN, edits, read_document(config))
        except KotaError as error:
            plan.errors.append(f"{error} No server's sharing was changed.")
            for name, server in servers.items():
                rows[name]["instances"] = server.entry.get("instances", UNSHARED)
    return list(rows.values())


def _ask(names: list[str]) -> dict[str, str]:
    if not names:
        return {}
    say("", "Each session of a client starts its own copy of each server.", *MEANING, _CHOICES)
    while True:
        answer = ask(f"Share which of {', '.join(names)}? Give names or all, or press Enter for none:")
        try:
            return wishes_in(answer.replace(",", " ").split(), names)
        except KotaError as error:
            say(str(error))
