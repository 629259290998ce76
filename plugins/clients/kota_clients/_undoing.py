"""`kota setup --undo` and `kota install --undo`. A file that cannot be restored holds up no other."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterable
from pathlib import Path

from kota_clients._catalog import known_clients, recorded_client
from kota_clients._clients import Client, project_of
from kota_clients._dependents import find_dependents
from kota_clients._documents import read_document, table
from kota_clients._entries import option_of
from kota_clients._output import say
from kota_clients._record import INSTALLS, OWN, SETUPS, Records
from kota_clients._survey import Found, absolute, entries_for_kota
from kota_core import JSON, Gateway, KotaError, print_json
from kota_toolbox import Toolboxes


class _Undo:
    def __init__(self, gateway: Gateway, ledger: str, *, dry_run: bool) -> None:
        self.records, self._home = Records(gateway, ledger), gateway.home
        self.owners: dict[Path, str] = {path: record["client"] for path, record in self.records.all().items()}
        self._changed = {path: self.records.changed_places(path) for path in self.owners}
        self._dry_run = dry_run
        self._undone: list[JSON] = []
        self._kept: dict[Path, str] = {}
        self.errors: list[str] = []

    def restore(self, paths: Iterable[Path]) -> None:
        for path in paths:
            try:
                self.records.refuse_if_built_on(path)
                self._undone.append({"file": str(path), "exact": None if self._dry_run else self.records.undo(path)})
            except KotaError as error:
                self.errors.append(f"{error} It was not restored; undo again afterwards.")

    def keep(self, path: Path, reason: str) -> None:
        self._kept[path] = reason
        if not self._dry_run:
            self.records.forget(path)

    def own_files_if_last(self) -> list[Path]:
        """KOTA's own files, once every client has been restored."""
        undone = {Path(each["file"]) for each in self._undone}
        is_last = all(owner == OWN or path in undone for path, owner in self.owners.items())
        return [path for path, owner in self.owners.items() if owner == OWN and is_last]

    def who_needs(self, needs: Callable[[Found], bool]) -> str | None:
        """A reason to keep KOTA's files: an entry that the undo has left, or a file that may have one."""
        dependents = find_dependents(self._home)
        for path, found in dependents.entries:
            is_handled = found.place in self._changed.get(path, ()) and (self._dry_run or not found.alone)
            if needs(found) and not is_handled:
                return f"the entry {found.name} in {path} uses it"
        return next((f"{path} cannot be read, and may use it" for path in dependents.unreadable), None)

    def report(self, command: str, as_json: bool, **facts: object) -> int:
        if as_json:
            outcome = {"undone": self._undone, "kept": list(map(str, self._kept)), "errors": self.errors}
            print_json({**facts, "dry_run": self._dry_run, **outcome})
        else:
            for each in self._undone:
                later = f" Edits made since the {command} are kept." * (each["exact"] is False)
                say(f"{'Would restore' if self._dry_run else 'Restored'} {each['file']}.{later}")
            say(*(f"{path} stays as it is, because {reason}." for path, reason in self._kept.items()))
        for message in self.errors:
            print(f"kota: {message}", file=sys.stderr)
        return int(bool(self.errors))


def undo_setup(gateway: Gateway, arguments: Namespace) -> int:
    undo, config = _Undo(gateway, SETUPS, dry_run=arguments.dry_run), gateway.service(Toolboxes).config_path
    files = [path for path, owner in undo.owners.items() if owner != OWN and owner in (arguments.client or [owner])]
    files = [path for path in files if path in map(absolute, arguments.file or [path])]
    if not files and not undo.own_files_if_last():
        raise KotaError(f"There is nothing to undo: {gateway.home} has no record of such a setup.")
    installed = Records(gateway, INSTALLS).all()  # there an install has taken the entries out
    records = [(path, record) for path, record in undo.records.all().items() if path not in installed]
    lost = next(filter(None, (_lost_entry(gateway, *each) for each in records)), None)
    if lost and config in undo.owners and not arguments.dry_run:
        undo.records.disown(config)  # for good, since the last client may be undone in a later run
    undo.restore(files)
    for path in undo.own_files_if_last():
        if path.suffix == ".toml":
            undo.restore([path])
        elif reason := lost or _why_keep(gateway, undo, path, config):
            undo.keep(path, reason)
        else:
            undo.restore([path])
    return undo.report("setup", arguments.json)


def _why_keep(gateway: Gateway, undo: _Undo, path: Path, config: Path) -> str | None:
    if path != config or Records(gateway, INSTALLS).all():
        return "it is still in use"
    if not undo.records.is_untouched(path):
        return "it has been edited, or may still be in use"
    return undo.who_needs(lambda found: found.option("--bundles") is None)


def _lost_entry(gateway: Gateway, path: Path, record: JSON) -> str | None:
    """An entry that has left its file may have been moved to one that KOTA does not know."""
    if (client := recorded_client(known_clients(gateway.home), record["client"], path)) is None:
        return None
    try:
        present = {found.alone for found in entries_for_kota(path, client, read_document(path))}
    except KotaError:  # the undo of that file will say so
        return None
    written = {option_of(table(change, "wrote"), "--server") for change in record["changes"]}
    lost = ", ".join(sorted(filter(None, written - present)))
    return f"the entry for {lost} has left {path}, and may be in use elsewhere" if lost else None


def undo_install(gateway: Gateway, client: Client, path: Path, arguments: Namespace) -> int:
    undo = _Undo(gateway, INSTALLS, dry_run=arguments.dry_run)
    files = [file for file, owner in undo.owners.items() if owner == client.key]
    if arguments.file:  # the files of rules go with the user's own config
        files = [file for file in files if file == path or (path == client.path and not project_of(file, client))]
    if not files and not undo.own_files_if_last():
        raise KotaError(f"There is nothing to undo: {gateway.home} has no record of an install in {client.title}.")
    # The rules that were written for a single entry are needed until it has gone, and so is what was blocked for it.
    rule_files = [file for file in files if not undo.records.has_entries(file, client.sections)]
    undo.restore(file for file in files if file not in rule_files)
    if not undo.errors:
        undo.restore(rule_files)
    own = undo.own_files_if_last()
    if own and (reason := undo.who_needs(lambda found: found.is_whole_gateway)):
        for file in own:
            undo.keep(file, reason)
    else:
        undo.restore(own)
    return undo.report("install", arguments.json, client=client.key)
