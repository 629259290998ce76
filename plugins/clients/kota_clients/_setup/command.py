"""The command itself: its questions and its steps."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from kota_clients._catalog import known_clients, owner_of, recorded_client, stranger
from kota_clients._clients import UNKNOWN, Client, own_files, project_of
from kota_clients._documents import items, read_document
from kota_clients._follow_ups import make_offers, pin, require_pinning
from kota_clients._output import ask, count, say
from kota_clients._record import INSTALLS, OWN, SETUPS, Records
from kota_clients._setup.checking import check
from kota_clients._setup.history import turn_on_history
from kota_clients._setup.plan import CONVERTED, LEFT, Plan, Step
from kota_clients._setup.report import describe, print_bundles, print_report, print_steps
from kota_clients._setup.sharing import share, wishes_in
from kota_clients._survey import absolute
from kota_core import JSON, Gateway, KotaError, ask_yes_or_no, did_you_mean, print_json
from kota_toolbox import Toolboxes

_FREE_TEXT = {"notes", "errors", "reason"}
_TO_GET_A_BUNDLE = " `kota plugins add KEY` installs one, and `kota bundles list` says why one is off."


async def set_up(gateway: Gateway, arguments: Namespace) -> JSON:
    """Returns the report."""
    if arguments.pin:
        require_pinning(gateway)
    clients, on_offer = _chosen_clients(gateway, arguments), _bundles_on_offer(gateway)
    _refuse_unknown(arguments.bundles or (), on_offer, "bundle with tools", _TO_GET_A_BUNDLE)
    plan, records = Plan(gateway, clients), Records(gateway, SETUPS)
    _refuse_unknown(arguments.add or (), ["all", *(each.name for each in plan.on_offer())], "server for every client")
    wishes_in(arguments.share or (), [each.name for each in plan.merge.servers])  # a slip is refused before any change
    asks = not (arguments.yes or arguments.dry_run)
    if asks and any(step.entry for step in plan.steps):
        if not arguments.json:
            print_steps([describe(step) for step in plan.steps], planned=True)
        if not ask_yes_or_no("Go ahead?"):
            raise KotaError("Nothing was changed. To go ahead without questions, add --yes.")
    bundles = arguments.bundles or (_ask_for_bundles(on_offer, arguments) if asks else [])
    plan.edits(bundles)  # a name that is taken is refused before anything is written
    if not arguments.dry_run:
        await _import_and_check(gateway, plan, arguments)
    added = _add_lacking(plan, arguments, asks=asks)
    if not arguments.dry_run:
        await check(gateway, added, arguments)
    backups: list[Path] = []
    changed = []
    for path, (file, edits) in plan.edits(bundles).items():
        try:
            if not arguments.dry_run:
                backups += filter(None, [records.edit(path, file.client.key, edits, file.document)])
            changed.append(file.client.key)
        except KotaError as error:
            plan.errors.append(str(error))
            for step in (step for step in plan.steps if step.entry and step.file is file):
                step.leave("its file could not be changed")
    is_in_use = bool(changed) or any(step.outcome != LEFT for step in plan.steps)
    history = None
    try:
        history = turn_on_history(gateway, arguments) if is_in_use else None
    except KotaError as error:
        plan.errors.append(str(error))
    return {
        "config": str(gateway.service(Toolboxes).config_path),
        "dry_run": arguments.dry_run,
        "servers": [describe(step) for step in plan.steps],
        "sharing": await share(gateway, plan, arguments),
        "changed": list(dict.fromkeys(changed)),
        "titles": {
            key: " and ".join(each.title for each in clients if each.key == key)
            for key in (each.key for each in clients)
        },
        "lacking": {file.client.key: [each.name for each in plan.lacking(file)] for file in plan.main_files},
        "bundles": [cost | {"key": key, "chosen": key in bundles} for key, cost in on_offer.items()],
        "history": history,
        "backups": list(map(str, backups)),
        "notes": _notes(gateway, plan, bundles) + (_pin(gateway, plan, arguments) if is_in_use else []),
        "errors": plan.errors,
    }


def _chosen_clients(gateway: Gateway, arguments: Namespace) -> list[Client]:
    everyone = known_clients(gateway.home)
    named = [everyone[key] for key in dict.fromkeys(arguments.client or ())]
    if arguments.file and len(named) > 1:
        raise KotaError("With --file, --client says whose format the file has. Name one client.")
    if arguments.file:
        return [_client_with(everyone, path, *named) for path in dict.fromkeys(map(absolute, arguments.file))]
    recorded = {path: record["client"] for path, record in Records(gateway, SETUPS).all().items() if path.exists()}
    others = [recorded_client(everyone, key, path) for path, key in recorded.items() if key == UNKNOWN]
    if clients := named or [*filter(own_files, everyone.values()), *filter(None, others)]:
        return clients
    raise KotaError(f"No client's config was found. Name one with --file, or use --client: {', '.join(everyone)}.")


def _client_with(everyone: dict[str, Client], path: Path, named: Client | None = None) -> Client:
    if not os.path.isfile(path):
        raise KotaError(f"{path}: no such file. Name the config in which the client keeps its servers.")
    if (client := named or owner_of(everyone, path)) is None:
        return stranger(everyone, path, read_document(path))
    if project_of(path, client):
        raise KotaError(f"{path} is a project's file, which others may share. Use `kota install {client.key} --file`.")
    return client.with_file(path)


def finish(gateway: Gateway, report: JSON, arguments: Namespace) -> int:
    if not arguments.dry_run and (report["changed"] or any(row["outcome"] != LEFT for row in report["servers"])):
        report["notes"] += make_offers(gateway, asks=not arguments.yes)
        report["backups"] = list(filter(os.path.exists, report["backups"]))  # adopting keys may remove one
    # Only free text: a secret may be any word, also one by which the report is read.
    for holder in (report, *report["servers"], *report["sharing"]):
        holder |= {key: gateway.secrets.redact_json(holder[key]) for key in holder.keys() & _FREE_TEXT}
    print_json(report) if arguments.json else print_report(report)
    for message in report["errors"]:
        print(f"kota: {message}", file=sys.stderr)
    return int(bool(report["errors"]))


async def _import_and_check(gateway: Gateway, plan: Plan, arguments: Namespace) -> None:
    records, config, merge = Records(gateway, SETUPS), gateway.service(Toolboxes).config_path, plan.merge
    if merge.edits:
        records.edit(config, OWN, merge.edits, merge.seen)
    waiting = await check(gateway, plan.steps, arguments)
    working = {step.server.name for step in plan.steps if step.server and step.outcome != LEFT}
    if failed := [each for each in merge.servers if each.name in merge.added - working - waiting]:
        records.edit(config, OWN, {each.place: None for each in failed}, read_document(config))
        merge.added -= {each.name for each in failed}


def _refuse_unknown(names: Iterable[str], known: Iterable[str], kind: str, fix: str = "") -> None:
    for name in (name for name in names if name not in known):
        hint = did_you_mean(name, known) or f" There are: {', '.join(known) or 'none'}.{fix}"
        raise KotaError(f"{name} is not a {kind}.{hint}")


def _bundles_on_offer(gateway: Gateway) -> dict[str, JSON]:
    """The enabled bundles that have tools for everyday use, with what those cost."""
    offers = {}
    for bundle in gateway.bundles.describe()["bundles"]:
        tools = [tool for tool in gateway.catalog.values() if tool.source == bundle["key"] and tool.listed]
        if tools and not any(tool.essential or tool.admin for tool in tools):
            tokens = sum(tool.tokens for tool in tools)
            offers[bundle["key"]] = {"description": bundle["description"], "tools": len(tools), "tokens": tokens}
    return offers


def _ask_for_bundles(on_offer: dict[str, JSON], arguments: Namespace) -> list[str]:
    if not on_offer or arguments.json:
        return []
    print_bundles(on_offer)
    while True:
        keys = ask("Which bundles should the clients get? Give their keys, or press Enter for none:")
        try:
            _refuse_unknown(chosen := keys.replace(",", " ").lower().split(), on_offer, "bundle with tools")
        except KotaError as error:
            say(str(error))
        else:
            return chosen


def _add_lacking(plan: Plan, arguments: Namespace, *, asks: bool) -> list[Step]:
    added = []
    for file in plan.main_files:
        lacking = plan.lacking(file, arguments.add or ())
        if arguments.add is not None:
            lacking = [each for each in lacking if each.name in arguments.add or "all" in arguments.add]
        elif not (
            asks and lacking and ask_yes_or_no(f"Give {file.client.title} {', '.join(s.name for s in lacking)} too?")
        ):
            continue
        added += [plan.add(file, each) for each in lacking]
    return added


def _notes(gateway: Gateway, plan: Plan, bundles: list[str]) -> list[str]:
    notes, blocklist = [], gateway.home / "filter-config.json"
    notes += [f"{each} has changed, and KOTA's copy follows it." for each in plan.outdated]
    blocked = [str(name) for name in items(read_document(blocklist), "blocklist")]
    for server in (step.server for step in plan.steps if step.server and step.outcome == CONVERTED):
        if names := [name for name in blocked if server.prefix and name.startswith(server.prefix)]:
            notes.append(f"{blocklist} blocks {', '.join(names)} for every client.")
    for file in plan.main_files:
        if any(found.is_whole_gateway for found in file.found):
            has_all = ", which has every enabled bundle already" * bool(bundles)
            left_out = f" It leaves out the {count(len(plan.merge.added), 'new server')}." * bool(plan.merge.added)
            notes.append(f"{file.client.title} keeps its single entry for KOTA{has_all}.{left_out}")
            if file.path in Records(gateway, INSTALLS).all():
                undo = f"kota install {file.client.key} --undo"
                notes.append(f"To give each of its servers an entry again, run `{undo}`, and then `kota setup`.")
    return list(dict.fromkeys(notes))


def _pin(gateway: Gateway, plan: Plan, arguments: Namespace) -> list[str]:
    if arguments.dry_run or not arguments.pin:
        return []
    servers = [step.server.name for step in plan.steps if step.server and step.outcome != LEFT]
    if problem := pin(gateway, list(dict.fromkeys(servers))):
        plan.errors.append(problem)
        return []
    return ["The tools are pinned: one that a server adds or changes waits for `kota approve`."]
