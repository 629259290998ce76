"""The clients' entries for a server that `kota add` has added, or `kota remove` has removed."""

import shlex
import sys
from argparse import Namespace
from collections.abc import Collection
from pathlib import Path

from kota_clients._backups import back_up
from kota_clients._catalog import known_clients, recorded_client
from kota_clients._clients import Client, project_of
from kota_clients._dependents import find_dependents
from kota_clients._documents import KeyPath, edit_as_seen, is_read_only, read_document, table
from kota_clients._entries import own_keys
from kota_clients._launch import admit
from kota_clients._record import SETUPS, Records
from kota_clients._setup.plan import Plan
from kota_clients._survey import Found, absolute
from kota_core import Gateway, KotaError, ask_yes_or_no
from kota_toolbox import Toolboxes


def give_entries(gateway: Gateway, name: str, arguments: Namespace) -> list[str]:
    """For the clients that were named; otherwise an offer to those that are set up. Returns what to tell the user."""
    records, named = Records(gateway, SETUPS), arguments.client or ()
    try:
        plan = Plan(gateway, _clients(gateway, records, named))
    except KotaError as error:
        return [f"No client got an entry for it. {error}"]
    lacking = [(file, each) for file in plan.main_files for each in plan.lacking(file, [name]) if each.name == name]
    notes = plan.errors if named else []
    if not lacking:
        return [*notes, "No client got an entry: it has one, or the server is in a toolbox."] if named else []
    titles = ", ".join(file.client.title for file, _ in lacking)
    may_ask = sys.stdin.isatty() and not arguments.json and not getattr(arguments, "yes", False)
    if not named and not (may_ask and ask_yes_or_no(f"Give it to {titles}?")):
        return [f"To give it to {titles}: kota setup --add {shlex.quote(name)}"]
    for file, server in lacking:
        try:
            step = plan.add(file, server)
            _refuse_read_only(file.path)
            records.edit(file.path, file.client.key, {step.place: step.entry} | admit(file, [name]), file.document)
            notes.append(f"{file.client.title} has an entry for it in {file.path}, from its next start.")
        except KotaError as error:
            notes.append(f"{file.client.title} got no entry for it. {error}")
    return notes


def _clients(gateway: Gateway, records: Records, named: Collection[str]) -> list[Client]:
    known = known_clients(gateway.home)
    chosen = [known[key] for key in named if key != "all"]
    for path, record in records.all().items() if not named or "all" in named else ():
        if path.exists() and (client := recorded_client(known, record["client"], path)):
            chosen.append(client if path in client.files else client.with_file(path))
    return list(dict.fromkeys(chosen))


def take_entries(gateway: Gateway, names: Collection[str], *, keep: bool) -> list[str]:
    """Remove the entries that start a server by one of these names. Returns what to tell the user."""
    dependents, notes = find_dependents(gateway.home), []
    for path, found in (each for each in dependents.entries if each[1].alone in names):
        client, still = dependents.clients[path], f"The entry {found.name} in {path} still starts it"
        if keep:
            notes.append(f"{still}.")
        elif project_of(path, client) or not _starts_this_kota(gateway, found):
            notes.append(f"{still}, unless that is for another home. Others may use it, so remove it yourself.")
        else:
            try:
                backup = _take_out(gateway, path, client, found)
                notes.append(f"Removed the entry {found.name} from {client.title}. Backup: {backup}")
            except KotaError as error:
                notes.append(f"{still}. {error}")
    return notes + [f"{path} cannot be read, and may still start it." for path in dependents.unreadable]


def _starts_this_kota(gateway: Gateway, found: Found) -> bool:
    home = absolute(str(table(own_keys(found.entry), "env").get("KOTA_HOME") or "~/.kota"))
    config = absolute(found.option("--config") or home / "workbench-config.json")
    return config.resolve() == gateway.service(Toolboxes).config_path.resolve()


def _take_out(gateway: Gateway, path: Path, client: Client, found: Found) -> Path | None:
    _refuse_read_only(path)
    records, seen = Records(gateway, SETUPS), read_document(path)
    edits: dict[KeyPath, None] = {found.place: None}
    if found.place in records.changed_places(path):  # so that an undo still brings back what was there before KOTA
        return records.edit(path, client.key, edits, seen)
    backup = back_up(path)
    edit_as_seen(path, edits, seen)
    return backup


def _refuse_read_only(path: Path) -> None:
    if is_read_only(path):
        raise KotaError(f"{path} is read-only. Make the change by hand.")
