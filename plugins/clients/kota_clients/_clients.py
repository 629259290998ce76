"""The clients: where each keeps its servers, and how to tell whose a file is."""

import os
import sys
from pathlib import Path

import platformdirs
from attrs import frozen

from kota_clients._documents import table
from kota_core import JSON

_GEMINI_TOP_KEYS = {"ui", "general", "security", "selectedAuthType", "excludeTools", "mcp"}
_GEMINI_SERVER_KEYS = {"httpUrl", "includeTools", "excludeTools", "trust"}


@frozen
class Client:
    key: str
    title: str
    path: Path
    section: str = "mcpServers"
    project_file: str | None = None
    off: tuple[str, bool] | None = None
    """The key and value that switch an entry off. Without them it must be removed."""
    expands_variables: bool = True


def known_clients() -> dict[str, Client]:
    home, settings = Path.home(), platformdirs.user_config_path(roaming=True)

    def folder(variable: str, default: Path) -> Path:
        return Path(os.environ.get(variable) or default).expanduser()

    zed = settings / "Zed" if sys.platform == "win32" else folder("XDG_CONFIG_HOME", home / ".config") / "zed"
    claude_desktop = settings / "Claude/claude_desktop_config.json"
    claude_code = folder("CLAUDE_CONFIG_DIR", home) / ".claude.json"
    codex = folder("CODEX_HOME", home / ".codex") / "config.toml"
    gemini = folder("GEMINI_CLI_HOME", home) / ".gemini/settings.json"
    clients = [
        Client("claude-desktop", "Claude Desktop", claude_desktop, expands_variables=False),
        Client("claude-code", "Claude Code", claude_code, project_file=".mcp.json"),
        Client("cursor", "Cursor", home / ".cursor/mcp.json", project_file=".cursor/mcp.json"),
        Client("vscode", "VS Code", settings / "Code/User/mcp.json", "servers", ".vscode/mcp.json"),
        Client("codex", "Codex", codex, "mcp_servers", ".codex/config.toml", ("enabled", False), False),
        Client("gemini", "Gemini CLI", gemini, project_file=".gemini/settings.json"),
        Client("windsurf", "Windsurf", home / ".codeium/windsurf/mcp_config.json", off=("disabled", True)),
        Client("zed", "Zed", zed / "settings.json", "context_servers", ".zed/settings.json", ("enabled", False), False),
    ]
    return {client.key: client for client in clients}


def project_of(path: Path, client: Client) -> Path | None:
    """The project whose file this is, if it is a project's."""
    parts = Path(client.project_file or "").parts
    if parts and path != client.path and path.parts[-len(parts) :] == parts:
        return path.parents[len(parts) - 1]
    return None


def client_of(path: Path, document: JSON) -> Client:
    """By the file's place, else by its keys."""
    clients = known_clients()
    for client in clients.values():
        if path == client.path or project_of(path, client):
            return client
    for key in ("codex", "zed", "vscode"):
        if clients[key].section in document:
            return clients[key]
    entries = [entry for entry in table(document, "mcpServers").values() if isinstance(entry, dict)]
    if table(document, "mcp", "servers"):
        return clients["vscode"]
    if document.keys() & {"projects", "numStartups", "permissions"}:
        return clients["claude-code"]
    if document.keys() & _GEMINI_TOP_KEYS or any(entry.keys() & _GEMINI_SERVER_KEYS for entry in entries):
        return clients["gemini"]
    if path.name == clients["claude-desktop"].path.name:
        return clients["claude-desktop"]
    return Client("file", path.name, path)
