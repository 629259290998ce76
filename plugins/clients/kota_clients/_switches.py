"""What keeps a server, or some of its tools, off from outside its own entry."""

import glob
from pathlib import Path

from kota_clients._clients import Client
from kota_clients._documents import KeyPath, items, read_document, table, value_at
from kota_clients._entries import narrow
from kota_clients._permissions.claude_code import MANAGED_FOLDERS, own_folder, settings_in
from kota_clients._permissions.editors import zed_profile
from kota_core import JSON

GEMINI_ALLOWED: tuple[KeyPath, ...] = (("mcp", "allowed"), ("allowMCPServers",))


def apply_switches(server: JSON, name: str, client: Client, files: dict[Path, JSON], project: Path | None) -> None:
    """Write the switches of `files` into the server's entry."""
    for path, document in files.items():
        if _is_off(client, path, document, name, project):
            server["disabled"] = True
        if client.like == "zed" and not (profile := zed_profile(document))["enable_all_context_servers"]:
            tools = table(profile, "context_servers", name, "tools")
            narrow(server, [glob.escape(tool) for tool, is_on in tools.items() if is_on is True] or ["!*"])


def policy_on_commands(client: Client) -> Path | None:
    """A file that admits or refuses servers by their command or URL, and so would judge KOTA in their place."""
    if client.like == "claude-code":
        for file in (file for folder in (own_folder(client), *MANAGED_FOLDERS) for file in settings_in(folder)):
            listed = [
                each for key in ("allowedMcpServers", "deniedMcpServers") for each in items(read_document(file), key)
            ]
            if any(value_at(each, "serverName") is None for each in listed):
                return file
    requirements = Path("/etc/codex/requirements.toml")
    return requirements if client.like == "codex" and "mcp_servers" in read_document(requirements) else None


def _is_off(client: Client, path: Path, document: JSON, name: str, project: Path | None) -> bool:
    if client.like == "gemini":
        states = read_document(path.with_name("mcp-server-enablement.json"))
        excluded = items(document, "mcp", "excluded") + items(document, "excludeMCPServers")
        is_left_out = any((allowed := items(document, *place)) and name not in allowed for place in GEMINI_ALLOWED)
        return name in excluded or is_left_out or value_at(states, name.lower(), "enabled") is False
    if client.like == "copilot":
        beside = (client.path.with_name(each) for each in ("settings.json", "config.json"))
        return any(name in items(read_document(file), "disabledMcpServers") for file in beside)
    if client.like == "claude-code" and project:
        is_shared = path.name == ".mcp.json"
        state = table(read_document(client.path) if is_shared else document, "projects", str(project))
        files = [file for folder in (own_folder(client), project / ".claude") for file in settings_in(folder)]
        places = [state, *map(read_document, files)] if is_shared else []
        rejected = [each for place in places for each in items(place, "disabledMcpjsonServers")]
        return name in rejected + items(state, "disabledMcpServers")
    return False
