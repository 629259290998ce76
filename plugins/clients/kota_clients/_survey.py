"""What one config file of a client holds."""

import os
from collections.abc import Iterator
from pathlib import Path

from attrs import Factory, define, frozen

from kota_clients._clients import Client, client_of, project_of
from kota_clients._documents import KeyPath, read_document, table, value_at
from kota_clients._entries import own_keys, translate
from kota_clients._rules import Rule, read_rules, switched_off
from kota_core import JSON, ConfigError
from kota_toolbox import names_kota

_SECTIONS = [("mcpServers",), ("servers",), ("context_servers",), ("mcp_servers",), ("mcp", "servers")]


@define
class Found:
    """A server in a client's file."""

    place: KeyPath
    server: JSON | None = None
    """Its entry in KOTA's terms, unless it stays where it is."""
    reason: str = ""
    """Why it stays."""
    is_kota: bool = False
    notes: list[str] = Factory(list)

    @property
    def name(self) -> str:
        return self.place[-1]


@frozen
class Survey:
    client: Client
    path: Path
    document: JSON
    found: list[Found]
    rules: list[Rule]


def absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))


def survey(path: Path, client: Client | None, projects: list[Path]) -> Survey:
    """Read a file. Servers that it keeps for a project stay in place, unless that is one of `projects`."""
    document = read_document(path)
    client = client or client_of(path, document)
    files = {path: document}
    # The user's own denials hold in every project. Claude Code's are in a folder that is always read.
    if project_of(path, client) and client.key in ("cursor", "gemini", "zed"):
        files[client.path] = read_document(client.path)
    found = []
    for place, project in _places(path, document, client):
        found.append(each := Found(place))
        entry = value_at(document, *place)
        if isinstance(entry, dict) and names_kota(each.name, own_keys(entry)):
            each.is_kota, each.reason = True, "it is KOTA itself"
        elif place[0] == "projects" and project not in projects:
            each.reason = f"it belongs to a project; add --project {project}"
        else:
            try:
                each.server = translate(entry, client, project, each.notes.append)
            except ConfigError as error:
                each.reason = str(error)
            else:
                if any(switched_off(client, file, content, each.name, project) for file, content in files.items()):
                    each.server["disabled"] = True
    names = [each.name for each in found]
    rules = [rule for file in files if found for rule in read_rules(client, file, files[file], names, projects)]
    return Survey(client, path, document, found, rules)


def _places(path: Path, document: JSON, client: Client) -> Iterator[tuple[KeyPath, Path | None]]:
    for section in _SECTIONS:
        if not isinstance(value_at(document, *section), dict | None):
            raise ConfigError(f"{path}: {'.'.join(section)}: expected an object, with an entry for each server's name.")
        yield from (((*section, name), project_of(path, client)) for name in table(document, *section))
    for project in table(document, "projects"):
        section = ("projects", project, "mcpServers")
        yield from (((*section, name), Path(project)) for name in table(document, *section))
