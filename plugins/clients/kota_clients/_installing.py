"""`kota install`."""

import json
import os
import sys
from argparse import Namespace
from pathlib import Path

from kota_clients._clients import Client, known_clients
from kota_clients._documents import KeyPath, items, table, value_at
from kota_clients._launch import launch_entry, needed_variables
from kota_clients._merging import Merge
from kota_clients._output import say, say_list
from kota_clients._record import Records
from kota_clients._survey import Found, Survey, absolute, survey
from kota_clients._warming import APPROVAL_WARNING, print_costs, search_offer, warm
from kota_core import JSON, Gateway, KotaError, print_json
from kota_toolbox import Toolboxes


async def run(gateway: Gateway, arguments: Namespace) -> None:
    client = known_clients()[arguments.client]
    path = absolute(arguments.file or client.path)
    if arguments.undo:
        _undo(gateway, client, path, arguments)
        return
    if (arguments.shared or arguments.connect) and not _has_bridge(gateway):
        raise KotaError("That needs the bridge plugin. Run `kota plugins add bridge`, or `kota bundles enable bridge`.")
    plan = _Plan(gateway, client, path, arguments)  # a bad file is refused before any server starts
    costs: JSON = {"servers": [], "views": []}
    if not arguments.dry_run:
        plan.merge.write()
        costs = await warm(gateway, arguments.view, connect=not (arguments.no_warm or arguments.connect))
    if not arguments.json:
        print_costs(costs)
    advice = _advise(costs, arguments)
    notes, blocked = plan.notes, plan.merge.blocked
    # The client may have written to its file while the servers started.
    plan, records, backups = _Plan(gateway, client, path, arguments), Records(gateway), []
    for file, edits in plan.edits.items() if not arguments.dry_run else ():
        backups += [str(backup)] if edits and (backup := records.edit(file, client.key, edits)) else []
    report = {
        "client": client.key,
        "file": str(path),
        "dry_run": arguments.dry_run,
        "changed": any(plan.edits.values()),
        "entry": json.loads(gateway.secrets.redact(json.dumps(plan.entry))),
        "switched_off": plan.switched_off,
        "blocked": blocked,
        "backups": backups,
        **costs,
        "notes": notes + advice,
    }
    print_json(report) if arguments.json else _print_report(report, client)


class _Plan:
    """The edits to a client's files."""

    def __init__(self, gateway: Gateway, client: Client, path: Path, arguments: Namespace) -> None:
        self._client, self._records = client, Records(gateway)
        self.merge = Merge(gateway)
        self.edits: dict[Path, dict[KeyPath, object]] = {path: {}}
        self.switched_off: list[str] = []
        self.notes: list[str] = []
        projects = [absolute(folder) for folder in arguments.project or ()]
        own = survey(path, client, projects)
        files = {project / client.project_file for project in projects if client.project_file} - {path}
        configured = gateway.service(Toolboxes).read_config() if self.merge.servers else []
        self._errors = {server.name: server.error for server in configured}
        for each in [own, *(survey(file, client, projects) for file in sorted(files) if file.exists())]:
            self._switch_off_copies(each)
        variables = ["MCP_AUTH_TOKEN"] if arguments.connect else needed_variables(self.merge.servers)
        place = self._place_of_kota(own)
        earlier = table(own.document, *place)
        gateway.secrets.add_named({name: str(value) for name, value in table(earlier, "env").items()})
        self.entry = launch_entry(gateway, client, arguments, earlier, variables)
        if self.entry != earlier:
            self.edits[path][place] = self.entry
        if client.key == "gemini" and (allowed := items(own.document, "mcp", "allowed")) and place[-1] not in allowed:
            self.edits[path]["mcp", "allowed"] = [*allowed, place[-1]]
        exported = [name for name in variables if name in os.environ and name not in self.entry["env"]]
        if exported and client.key not in ("claude-code", "codex", "gemini"):
            self.notes.append(
                f"{client.title} may not see your shell's {', '.join(exported)}. "
                f"Put NAME=value in {gateway.home / '.env'}."
            )
        self.notes += self.merge.notes

    def _place_of_kota(self, own: Survey) -> KeyPath:
        section = self._client.section
        places = [found.place for found in own.found if found.is_kota and found.place[0] == section]
        if not places and value_at(own.document, section, "kota") is not None:
            raise KotaError(f"{own.path}: {section}.kota: is another server. Rename it, and try again.")
        return next(iter(places), (section, "kota"))

    def _switch_off_copies(self, file: Survey) -> None:
        copies: list[Found] = []
        edits, stays = self.edits.setdefault(file.path, {}), f"stays in {self._client.title}"
        flagged = {place[:-1] for place in self._records.changed_places(file.path)}
        for found in file.found:
            if found.server is None:
                continue
            twin = self.merge.twin_of(found)
            if found.server.get("disabled"):
                if twin and twin.name in self._errors and found.place not in flagged:
                    self.notes.append(
                        f"{found.name} is off in {self._client.title}, but on in KOTA, which offers it to every "
                        f'client. To keep it off, give {twin.name} "disabled": true in the toolbox config.'
                    )
            elif twin is None:
                self.notes.append(f"{found.name} {stays}: it has not been imported, or has changed since.")
            elif twin.name not in self._errors:
                self.notes.append(f"{found.name} {stays}: it is disabled in KOTA.")
            elif error := self._errors[twin.name]:
                self.notes.append(f"{found.name} {stays} until this is mended and you install again: {error}")
            else:
                copies.append(found)
                off = self._client.off
                edits.update({(*found.place, off[0]): off[1]} if off else {found.place: None})
        self.switched_off += [found.name for found in copies]
        self.merge.take(file, copies)


def _has_bridge(gateway: Gateway) -> bool:
    return any(command.when == "--shared" for command in gateway.collect("kota_commands"))


def _advise(costs: JSON, arguments: Namespace) -> list[str]:
    """Offer the search view. At a terminal that is a question, whose answer sets `arguments.view`."""
    if arguments.view is not None or (offer := search_offer(costs)) is None:
        return [APPROVAL_WARNING] * (arguments.view == "search")
    if arguments.json or not (sys.stdin.isatty() and sys.stdout.isatty()):
        return [f"{offer} To use it, install again with --view search.", APPROVAL_WARNING]
    say(offer, APPROVAL_WARNING)
    print("Use the search view? [y/N] ", end="", flush=True)
    if sys.stdin.readline().strip().lower() in ("y", "yes"):
        arguments.view = "search"
    return []


def _print_report(report: JSON, client: Client) -> None:
    if report["dry_run"]:
        say(f"Would write this entry for KOTA in {report['file']}:")
        print(json.dumps(report["entry"], indent=2))
    else:
        say(f"{client.title} {'now' if report['changed'] else 'already'} starts KOTA: {report['file']}")
    if names := ", ".join(report["switched_off"]):
        say(f"{'Would switch' if report['dry_run'] else 'Switched'} off its own copies of: {names}")
    say(*(f"Backup: {backup}" for backup in report["backups"]))
    say_list("Deny rules for the blocklist:", report["blocked"])
    say_list("To look at:", report["notes"])
    if report["changed"] and not report["dry_run"]:
        say("", f"Restart {client.title}. To go back: kota install {client.key} --undo")


def _undo(gateway: Gateway, client: Client, path: Path, arguments: Namespace) -> None:
    records = Records(gateway)
    files = [file for file, record in records.all().items() if record["client"] == client.key]
    if not (files := [file for file in files if file == path or not arguments.file]):
        raise KotaError(f"There is nothing to undo: {gateway.home} has no record of an install in {client.title}.")
    undone = [{"file": str(file), "exact": None if arguments.dry_run else records.undo(file)} for file in files]
    if arguments.json:
        print_json({"client": client.key, "dry_run": arguments.dry_run, "undone": undone})
        return
    for each in undone:
        later = " Edits made since the install are kept." * (each["exact"] is False)
        say(f"{'Would restore' if arguments.dry_run else 'Restored'} {each['file']}.{later}")
