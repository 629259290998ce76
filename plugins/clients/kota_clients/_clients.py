"""A client, and which files are its own."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from kota_clients._documents import KeyPath, table, value_at
from kota_core import JSON, current_connection

UNKNOWN = "file"
"""The key of a client that KOTA knows only by a file."""


@frozen
class Client:
    key: str
    title: str
    path: Path
    """The file that new entries go into."""
    like: str = UNKNOWN
    """The client whose format it has, which is its own key unless it has another's."""
    files: tuple[Path, ...] = ()
    """All in which it may keep the user's servers. A later one counts for more."""
    aliases: tuple[str, ...] = ()
    sections: tuple[KeyPath, ...] = (("mcpServers",),)
    project_files: tuple[str, ...] = ()
    entry: tuple[tuple[str, Any], ...] = ()
    """The keys that an entry needs beside its command."""
    off: tuple[str, bool] | None = None
    """The key and value that switch an entry off. Without them it must be removed."""
    rule_files: tuple[str, ...] = ()
    """Other files that may have rules about tools, relative to its config."""
    tool_name: str = "mcp__{server}__{tool}"
    """What its rules call a server's tool."""
    expands_variables: bool = True
    """Whether it fills in `${NAME}`."""
    in_terminal: bool = False
    """Whether it is started from a shell, and so has the user's PATH and variables."""
    timeout_unit: str | None = None
    default_timeouts: tuple[KeyPath, ...] = ()
    """Where its file has the timeout of the entries that have none."""
    call_seconds: int | None = None
    """How long it waits for a call, where that is longer than KOTA would."""
    defers_tools: bool = False
    """Whether it keeps definitions from the model until a search of its own finds them."""
    most_tools: int | None = None
    says: str | None = None
    """The name with which it greets a server, where that is known."""

    def section_in(self, document: JSON) -> KeyPath:
        """Where a new entry goes: the newest of its sections that the file has."""
        present = [section for section in self.sections if isinstance(value_at(document, *section), dict)]
        return next(
            (each for each in reversed(present) if not is_a_server(value_at(document, *each))), self.sections[0]
        )

    def with_file(self, path: Path) -> "Client":
        """For a config that is not in its usual place."""
        return evolve(self, path=path, files=(path,))

    def switch_of(self, place: KeyPath) -> tuple[str, bool] | None:
        return ("disabled", True) if is_opencode_2(self, place) else self.off


def is_a_server(entry: Any) -> bool:
    """As against a table of servers, one of which may be called `type`."""
    return any(isinstance(value_at(entry, key), str | list) for key in ("type", "command", "url"))


def is_opencode_2(client: Client, place: KeyPath) -> bool:
    return client.like == "opencode" and place[:-1] == ("mcp", "servers")


def own_files(client: Client) -> list[Path]:
    """The user's files that exist."""
    return [path for path in client.files or (client.path,) if _may_exist(path)]


def _may_exist(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # its folder is closed, which reading it will report
        return True


def files_in(projects: Iterable[Path], client: Client) -> list[Path]:
    """The projects' files that exist."""
    paths = dict.fromkeys(project / name for project in projects for name in client.project_files)
    return [path for path in paths if os.path.isfile(path) and project_of(path, client)]


def working_folder() -> Path:
    """That of the client that the gateway works for, or else of this process."""
    return ((connection := current_connection()) and connection.origin.folder) or Path.cwd()


def known_projects(document: JSON) -> list[Path]:
    """The working folder, and the projects that a client lists in its own file."""
    return list(dict.fromkeys([working_folder(), *map(Path, table(document, "projects"))]))


def project_of(path: Path, client: Client) -> Path | None:
    """The project whose file this is, if it is a project's."""
    for parts in (Path(name).parts for name in client.project_files):
        if path not in (client.path, *own_files(client)) and path.parts[-len(parts) :] == parts:
            return path.parents[len(parts) - 1]
    return None
