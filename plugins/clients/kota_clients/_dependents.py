"""The entries, in any client's file, that start KOTA and so need its config."""

from pathlib import Path

from attrs import Factory, define

from kota_clients._catalog import known_clients, recorded_client
from kota_clients._clients import Client, files_in, known_projects, own_files
from kota_clients._documents import read_document, table
from kota_clients._survey import Found, entries_for_kota
from kota_core import JSON, ConfigError, JsonFile


@define
class Dependents:
    entries: list[tuple[Path, Found]] = Factory(list)
    unreadable: list[Path] = Factory(list)
    """These may hold more."""
    clients: dict[Path, Client] = Factory(dict)

    def read(self, path: Path, client: Client) -> JSON:
        self.clients[path] = client
        try:
            document = read_document(path)
            self.entries += [(path, found) for found in entries_for_kota(path, client, document)]
        except ConfigError:
            self.unreadable.append(path)
            return {}
        return document


def find_dependents(home: Path) -> Dependents:
    """In the clients' own files, their projects', and the others that setup or install has changed."""
    clients, dependents, projects = known_clients(home), Dependents(), [Path.cwd()]
    ledgers = JsonFile(home / "installs.json").read()
    recorded = {Path(path): record["client"] for each in ledgers.values() for path, record in table(each).items()}
    files = {path: client for path, key in recorded.items() if (client := recorded_client(clients, key, path))}
    files |= {path: client for client in clients.values() for path in own_files(client)}
    for path, client in files.items():
        projects += known_projects(dependents.read(path, client))
    for client in clients.values():
        for path in files_in(projects, client):
            if path not in files:
                dependents.read(path, client)
    return dependents
