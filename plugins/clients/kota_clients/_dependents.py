"""The entries, in any client's file, that start KOTA and so need its config."""

from collections.abc import Iterable
from pathlib import Path

from attrs import Factory, define

from kota_clients._clients import Client, files_in, known_clients, known_projects, own_files
from kota_clients._documents import read_document
from kota_clients._survey import Found, entries_for_kota
from kota_core import JSON, ConfigError


@define
class Dependents:
    entries: list[tuple[Path, Found]] = Factory(list)
    unreadable: list[Path] = Factory(list)
    """These may hold more."""

    def read(self, path: Path, client: Client) -> JSON:
        try:
            document = read_document(path)
            self.entries += [(path, found) for found in entries_for_kota(path, client, document)]
        except ConfigError:
            self.unreadable.append(path)
            return {}
        return document


def find_dependents(recorded: Iterable[tuple[Path, str]] = ()) -> Dependents:
    """In the clients' own files, their projects', and the `recorded` files, which come with their client's key."""
    clients, dependents, projects = known_clients(), Dependents(), [Path.cwd()]
    files = {path: clients[key] for path, key in recorded if key in clients}
    files |= {path: client for client in clients.values() for path in own_files(client)}
    for path, client in files.items():
        projects += known_projects(dependents.read(path, client))
    for client in clients.values():
        for path in files_in(projects, client):
            if path not in files:
                dependents.read(path, client)
    return dependents
