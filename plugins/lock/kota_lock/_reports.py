"""What the commands ask and print."""

import logging
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator

from kota_core import JSON, Gateway, ask_yes_or_no, print_json, print_table, printable
from kota_lock._preview import Preview
from kota_lock._versions import Versions
from kota_projects import Project, Synced, is_run_by_a_model


def _progress(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


async def run(gateway: Gateway, arguments: Namespace) -> int:
    commands = {"lock": _lock, "outdated": _outdated, "update": _update, "rollback": _rollback}
    command = _prune if getattr(arguments, "prune", False) else commands[arguments.command]
    if arguments.log_level is None:  # the gateway's start would warn of just what this is about to mend
        logging.getLogger("kota").setLevel(logging.ERROR)
    async with gateway:
        return await command(gateway, gateway.service(Versions), arguments)


async def sync(gateway: Gateway, project: Project, synced: Synced) -> None:
    names = [name for name, entry in project.servers.items() if entry.get("disabled") is not True]
    for row in await gateway.service(Versions).install(names, say=_progress):
        synced.notes += [f"{row['name']} {row['version']} is installed."] * bool(row["version"])
        (synced.errors if row["outcome"] == "failed" else synced.notes).extend(
            f"{row['name']}: {n}" for n in row["notes"]
        )


async def _lock(gateway: Gateway, versions: Versions, arguments: Namespace) -> int:
    rows = await versions.lock(arguments.names, vouched=not is_run_by_a_model(), say=_progress)
    for row in rows:
        row["notes"] = list(map(gateway.secrets.redact, row["notes"]))
    if arguments.json:
        print_json(rows)
    elif rows:
        print_table(["SERVER", "VERSION", "OUTCOME"], [(row["name"], row["version"], row["outcome"]) for row in rows])
        for lock in dict.fromkeys(row["lock"] for row in rows if row["version"]):
            print(printable(f"The lock is {lock}."))
    else:
        print("No servers are configured.")
    for row in (row for row in rows if row["outcome"] == "failed" or not arguments.json):
        for note in row["notes"]:
            print(printable(f"{row['name']}: {note}"), file=sys.stderr if row["outcome"] == "failed" else sys.stdout)
    return int(
        any(row["outcome"] == "failed" or (row["outcome"] == "left" and row["name"] in arguments.names) for row in rows)
    )


async def _prune(gateway: Gateway, versions: Versions, arguments: Namespace) -> int:
    removed = await versions.prune()
    if arguments.json:
        print_json({"removed": removed})
    else:
        megabytes = sum(each["bytes"] for each in removed) / (1 << 20)
        print("".join(f"Removed {each['name']}\n" for each in removed) + f"Freed {megabytes:.0f} MB.")
    return 0


async def _outdated(gateway: Gateway, versions: Versions, arguments: Namespace) -> int:
    rows = await versions.outdated(arguments.names, say=_progress)
    if arguments.json:
        print_json(rows)
    else:
        notes = [f"{row['held_back']} is held back, as too young" if row["held_back"] else "" for row in rows]
        cells = [(row["name"], row["current"], row["latest"], note) for row, note in zip(rows, notes, strict=True)]
        print_table(["SERVER", "CURRENT", "LATEST", ""], cells) if rows else print("No locked server is outdated.")
        if unlocked := versions.unlocked():
            print(printable(f"Not locked: {', '.join(unlocked)}. Run `kota lock`."))
    for row in (row for row in rows if row["error"]):
        _progress(f"kota: {row['name']}: {row['error']}")
    return int(any(row["error"] for row in rows))


async def _update(gateway: Gateway, versions: Versions, arguments: Namespace) -> int:
    preview = await versions.preview(arguments.name, arguments.to, say=_progress)
    if not arguments.json:
        print(printable("\n".join(_described(preview))), flush=True)
    question = f"Switch to {preview.new.version}?"
    agreed = preview.is_new and (arguments.yes or (not arguments.json and ask_yes_or_no(question)))
    notes = await versions.switch(preview, vouched=not is_run_by_a_model()) if agreed else []
    if arguments.json:
        print_json(preview.as_json() | {"switched": agreed, "notes": preview.notes + notes})
    elif agreed:
        print(printable("\n".join([f"Switched. To go back: kota rollback {preview.name}", *notes])))
    elif preview.is_new:
        print(f"{preview.current.version} stays. To switch without the question, add --yes.")
    return int(preview.is_new and not agreed)


async def _rollback(gateway: Gateway, versions: Versions, arguments: Namespace) -> int:
    done = await versions.rollback(arguments.name, vouched=not is_run_by_a_model(), say=_progress)
    lines = [f"{done['name']}: {done['was']} -> {done['version']}", *done["notes"]]
    print_json(done) if arguments.json else print(printable("\n".join(lines)))
    return 0


def _described(preview: Preview) -> Iterator[str]:
    if not preview.is_new:
        yield f"{preview.name} stays at {preview.current.version}."
    else:
        packages = len(preview.new.releases - preview.current.releases)
        yield f"{preview.name}: {preview.current.version} -> {preview.new.version} (new packages: {packages})"
        yield from _changes(preview.changes) if preview.changes else ["  Its tools are the same."]
    yield from preview.notes


def _changes(changes: list[JSON]) -> Iterator[str]:
    """A line for each kind of change, however many tools it touches."""
    groups: dict[str, list[str]] = {heading: [] for heading in ("Added", "Removed", "Changed")}
    facets = Counter[str]()
    for each in changes:
        name = f"the prompt {each['name']}" if each["kind"] == "prompt" else each["name"]
        arguments = [part for part in each["what"] if part[:1] in "+-~"]
        groups[each["change"].capitalize()].append(f"{name} ({' '.join(arguments)})" if arguments else name)
        facets.update(part for part in each["what"] if part not in arguments and "read-only" not in part)
        for part in (part for part in each["what"] if "read-only" in part):
            groups.setdefault(part.capitalize(), []).append(name)
    groups["Also new in those"] = [f"{facet} ({count})" for facet, count in facets.most_common()]
    for each in changes:
        for rule in each["rules"]:
            groups.setdefault(f'The rule "{rule}" is about', []).append(each["name"])
    yield from (f"  {head}: {', '.join(names)}".replace("\n", " ") for head, names in groups.items() if names)
    for each in (each for each in changes if each["invisible"]):
        yield f"  Beware: {each['name']} holds what you cannot see: {each['invisible']}."
