"""What one config file of a client holds."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from attrs import Factory, define, frozen

from kota_clients._clients import Client, is_a_server, project_of
from kota_clients._documents import Edits, KeyPath, apply_edits, read_document, table, value_at
from kota_clients._entries import Origin, UnreadableEntry, option_of, own_keys, translate
from kota_clients._permissions import read_rules
from kota_clients._permissions.rule import Rule
from kota_clients._switches import apply_switches
from kota_core import JSON, ConfigError
from kota_toolbox import names_kota

_SECTIONS = [("mcpServers",), ("servers",), ("context_servers",), ("mcp_servers",), ("mcp", "servers")]
_GOOSES_OWN = ("builtin", "platform", "frontend", "inline_python")


@define
class Found:
    """A server in a client's file."""

    place: KeyPath
    entry: JSON
    """As the client has it."""
    project: Path | None = None
    server: JSON | None = None
    """Its entry in KOTA's terms, unless it stays where it is."""
    reason: str = ""
    """Why it stays."""
    is_kota: bool = False
    notes: list[str] = Factory(list)

    @property
    def name(self) -> str:
        return self.place[-1]

    @property
    def alone(self) -> str | None:
        """The server of KOTA's that it starts, if `kota setup` has turned it into `kota stdio --server NAME`."""
        return self.option("--server")

    @property
    def is_whole_gateway(self) -> bool:
        return self.is_kota and self.alone is None and self.option("--bundles") is None

    def option(self, flag: str) -> str | None:
        """The value of a flag, in an entry that starts KOTA."""
        return option_of(self.entry, flag) if self.is_kota else None


@frozen
class Survey:
    client: Client
    path: Path
    document: JSON
    found: list[Found]
    rules: list[Rule]


def absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))


def survey(
    path: Path, client: Client, projects: list[Path], *, verbatim: bool = False, as_if: Edits | None = None
) -> Survey:
    """Read a file. Servers that it keeps for a project stay in place, unless that is one of `projects`.

    With `verbatim`, for `kota setup`, entries are taken just as the client runs them, and its rules are not read.
    `as_if` reads it as it would be after these edits.
    """
    apply_edits(path, document := read_document(path), as_if or {})
    files = {path: document}
    if project_of(path, client) and client.like in ("gemini", "zed"):  # the user's own switches hold in every project
        files[client.path] = read_document(client.path)
    found, unreadable = [], []
    for place, project in _places(path, document, client):
        found.append(each := Found(place, table(document, *place), project))
        if names_kota(each.name, own_keys(each.entry)):
            each.is_kota = True
            each.reason = f"it goes through KOTA already, as {each.alone}" if each.alone else "it is KOTA itself"
        elif place[0] == "projects" and project not in projects and not verbatim:
            each.reason = f"it belongs to a project; add --project {project}"
        elif client.like == "opencode" and place == ("mcp", each.name) and table(document, "mcp", "servers", each.name):
            each.reason = f"mcp.servers.{each.name} takes its place"
        else:
            try:
                origin = Origin(client, project, document, verbatim, path in client.files or project is not None)
                each.server = translate(value_at(document, *place), origin, each.notes.append)
            except ConfigError as error:
                each.reason = str(error)
                unreadable += [f"{'.'.join(place)}: {error}"] * isinstance(error, UnreadableEntry)
            else:
                apply_switches(each.server, each.name, client, files, project)
    if unreadable and len(unreadable) == len(found) and not project_of(path, client):
        raise ConfigError(f"{path}: no server in it could be understood. {unreadable[0]}. Correct it, and try again.")
    if not found and (stray := next(_stray_sections(document), None)):
        raise ConfigError(
            f"{path}: {stray}: KOTA does not read servers there. Put them under {'.'.join(client.sections[0])}."
        )
    names = [*(each.name for each in found), "kota"]
    rules = read_rules(client, path, document, names, projects) if found and not verbatim else []
    return Survey(client, path, document, found, rules)


def entries_for_kota(path: Path, client: Client, document: JSON) -> list[Found]:
    """Just the entries that start KOTA, whatever state the others are in."""
    entries = {place: table(document, *place) for place, _ in _places(path, document, client)}
    return [
        Found(place, each, is_kota=True) for place, each in entries.items() if names_kota(place[-1], own_keys(each))
    ]


def has_a_section(file: Survey) -> bool:
    """Whether the file has a place for servers, even an empty one."""
    return any(value_at(file.document, *section) is not None for section in _sections(file.client))


def _sections(client: Client) -> list[KeyPath]:
    return list(dict.fromkeys([*(_SECTIONS if client.like != "opencode" else ()), *client.sections]))


def _is_an_entry(client: Client, place: KeyPath, entry: Any) -> bool:
    if client.like == "opencode" and place in (("mcp", "servers"), ("mcp", "timeout")):
        return is_a_server(entry)
    return client.like != "goose" or value_at(entry, "type") not in _GOOSES_OWN


def _places(path: Path, document: JSON, client: Client) -> Iterator[tuple[KeyPath, Path | None]]:
    for section in _sections(client):
        if not isinstance(value_at(document, *section), dict | None):
            raise ConfigError(f"{path}: {'.'.join(section)}: expected an object, with an entry for each server's name.")
        entries = {} if section[1:] and is_a_server(value_at(document, *section)) else table(document, *section)
        for name in (name for name, entry in entries.items() if _is_an_entry(client, (*section, name), entry)):
            yield (*section, name), project_of(path, client)
    for project in table(document, "projects"):
        section = ("projects", project, "mcpServers")
        yield from (((*section, name), Path(project)) for name in table(document, *section))


def _stray_sections(document: JSON) -> Iterator[str]:
    """The top-level keys that seem to hold servers, such as a misspelt `mcpservers`."""

    def holds_a_server(value: Any, depth: int) -> bool:
        if isinstance(value, dict) and value.keys() & {"command", "url", "httpUrl", "serverUrl"}:
            return True
        inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        return depth > 0 and any(holds_a_server(each, depth - 1) for each in inner)

    return (
        key
        for key in document
        if re.search("mcp|context.?server|^servers?$", key, re.I) and holds_a_server(document[key], 2)
    )
