"""The clients: where each keeps its servers, and how to tell whose a file is."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

import platformdirs
from attrs import frozen

from kota_clients._documents import table
from kota_core import JSON, current_connection

_GEMINI_TOP_KEYS = {"ui", "general", "security", "selectedAuthType", "excludeTools", "mcp", "allowMCPServers"}
_GEMINI_SERVER_KEYS = {"httpUrl", "includeTools", "excludeTools", "trust"}


@frozen
class Client:
    key: str
    title: str
    path: Path
    section: str = "mcpServers"
    project_files: tuple[str, ...] = ()
    off: tuple[str, bool] | None = None
    """The key and value that switch an entry off. Without them it must be removed."""
    expands_variables: bool = True
    """Whether it fills in `${NAME}`."""
    in_terminal: bool = False
    """Whether it is started from a shell, and so has the user's PATH and variables."""
    call_seconds: int | None = None
    """How long it waits for a call, where that is longer than KOTA would."""
    defers_tools: bool = False
    """Whether it keeps definitions from the model until a search of its own finds them."""
    most_tools: int | None = None
    says: str | None = None
    """The name with which it greets a server, where that is known."""


def known_clients() -> dict[str, Client]:
    home, settings = Path.home(), platformdirs.user_config_path(roaming=True)

    def folder(variable: str, default: Path) -> Path:
        return Path(os.environ.get(variable) or default).expanduser()

    zed = settings / "Zed" if sys.platform == "win32" else folder("XDG_CONFIG_HOME", home / ".config") / "zed"
    claude_desktop = settings / "Claude/claude_desktop_config.json"
    claude_code = folder("CLAUDE_CONFIG_DIR", home) / ".claude.json"
    codex = folder("CODEX_HOME", home / ".codex") / "config.toml"
    gemini = folder("GEMINI_CLI_HOME", home) / ".gemini/settings.json"
    opencode = folder("XDG_CONFIG_HOME", home / ".config") / "opencode"
    opencode_files = [opencode / name for name in ("opencode.jsonc", "opencode.json", "config.json")]
    off = ("enabled", False)
    clients = [
        Client("claude-desktop", "Claude Desktop", claude_desktop, expands_variables=False),
        Client(
            "claude-code",
            "Claude Code",
            claude_code,
            project_files=(".mcp.json",),
            in_terminal=True,
            call_seconds=100_000,
            defers_tools=True,
            says="claude-code",
        ),
        Client("cursor", "Cursor", home / ".cursor/mcp.json", project_files=(".cursor/mcp.json",)),
        Client("vscode", "VS Code", settings / "Code/User/mcp.json", "servers", (".vscode/mcp.json",)),
        Client(
            "codex",
            "Codex",
            codex,
            "mcp_servers",
            (".codex/config.toml",),
            off,
            expands_variables=False,
            in_terminal=True,
            call_seconds=300,
            defers_tools=True,
            says="codex-mcp-client",
        ),
        Client(
            "gemini",
            "Gemini CLI",
            gemini,
            project_files=(".gemini/settings.json",),
            in_terminal=True,
            call_seconds=600,
            says="gemini-cli-mcp-client",
        ),
        Client(
            "opencode",
            "opencode",
            next(filter(os.path.exists, opencode_files), opencode_files[1]),
            "mcp",
            (".opencode/opencode.json", ".opencode/opencode.jsonc", "opencode.json", "opencode.jsonc"),
            off,
            expands_variables=False,
            in_terminal=True,
            says="opencode",
        ),
        Client(
            "windsurf", "Windsurf", home / ".codeium/windsurf/mcp_config.json", off=("disabled", True), most_tools=100
        ),
        Client("zed", "Zed", zed / "settings.json", "context_servers", (".zed/settings.json",), off, False),
    ]
    return {client.key: client for client in clients}


def own_files(client: Client) -> list[Path]:
    """The user's files that exist. opencode merges all of its three."""
    names = ("config.json", "opencode.json", "opencode.jsonc") if client.key == "opencode" else (client.path.name,)
    return [path for name in names if _may_exist(path := client.path.with_name(name))]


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


def client_of(path: Path, document: JSON) -> Client:
    """By the file's place, else by its keys."""
    clients = known_clients()
    for client in clients.values():
        if path in own_files(client) or project_of(path, client):
            return client
    for key in ("codex", "zed", "vscode"):
        if clients[key].section in document:
            return clients[key]
    entries = [entry for entry in table(document, "mcpServers").values() if isinstance(entry, dict)]
    if table(document, "mcp", "servers"):
        return clients["vscode"]
    if any(table(document, "mcp", name).keys() & {"type", "command", "url"} for name in table(document, "mcp")):
        return clients["opencode"]
    if document.keys() & {"projects", "numStartups", "permissions"}:
        return clients["claude-code"]
    if document.keys() & _GEMINI_TOP_KEYS or any(entry.keys() & _GEMINI_SERVER_KEYS for entry in entries):
        return clients["gemini"]
    if path.name == clients["claude-desktop"].path.name:
        return clients["claude-desktop"]
    return Client("file", path.name, path)
