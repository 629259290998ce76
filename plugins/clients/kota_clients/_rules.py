"""Clients' permission rules. They name a server's tools, and stop matching once the tools come through KOTA."""

import fnmatch
import os
import re
from collections.abc import Iterator
from pathlib import Path

from attrs import frozen

from kota_clients._clients import Client
from kota_clients._documents import items, read_document, table, value_at
from kota_core import JSON


@frozen
class Rule:
    text: str
    """As the client has it."""
    file: Path
    server: str
    """A glob."""
    tool: str
    """A glob."""
    obstacle: str | None = None
    """Why it cannot go into the blocklist; None for a plain denial."""

    def covers(self, server: str) -> bool:
        spellings = {server, re.sub(r"[^\w-]", "_", server)}
        return any(name == self.server or fnmatch.fnmatchcase(name, self.server) for name in spellings)


def read_rules(client: Client, path: Path, document: JSON, servers: list[str], projects: list[Path]) -> list[Rule]:
    """The rules in a client's config, and in the files beside it. Those of `projects` count as the user's own."""
    match client.key:
        case "claude-code":
            return list(_claude_code(client, path, document, servers, projects))
        case "cursor":
            return list(_cursor(path))
        case "gemini":
            return list(_gemini(path, document, servers))
        case "zed":
            return list(_zed(path, document))
    return []


def switched_off(client: Client, path: Path, document: JSON, name: str, project: Path | None) -> bool:
    """Whether something in or beside a file, outside a server's own entry, keeps it off."""
    if client.key == "gemini":
        states = read_document(path.with_name("mcp-server-enablement.json"))
        allowed = items(document, "mcp", "allowed")
        excluded = items(document, "mcp", "excluded") + items(document, "excludeMCPServers")
        return name in excluded or bool(allowed and name not in allowed) or _is_off(states, name.lower())
    if client.key == "claude-code" and project:
        is_shared = path.name == ".mcp.json"
        state = table(read_document(client.path) if is_shared else document, "projects", str(project))
        files = [file for folder in (_claude_folder(client), project / ".claude") for file in _claude_settings(folder)]
        places = [state, *map(read_document, files)] if is_shared else []
        rejected = [each for place in places for each in items(place, "disabledMcpjsonServers")]
        return name in rejected + items(state, "disabledMcpServers")
    return False


def _is_off(states: JSON, name: str) -> bool:
    return value_at(states, name, "enabled") is False


def _claude_folder(client: Client) -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or client.path.with_name(".claude")).expanduser()


def _claude_settings(folder: Path) -> list[Path]:
    return [file for name in ("settings.json", "settings.local.json") if os.path.isfile(file := folder / name)]


def _obstacle(decision: object) -> str | None:
    return None if decision == "deny" else f"only the client can {'allow' if decision == 'allow' else 'ask first'}"


def _split(name: str, separator: str, servers: list[str]) -> tuple[str, str]:
    """A server's name may itself hold the separator, so the longest known one wins."""
    for server in sorted(servers, key=len, reverse=True):
        for spelling in (server, re.sub(r"[^\w-]", "_", server)):
            if f"{name}{separator}".startswith(f"{spelling}{separator}"):
                return spelling, name[len(spelling) + len(separator) :] or "*"
    server, _, tool = name.partition(separator)
    return server, tool or "*"


def _claude_code(client: Client, path: Path, document: JSON, servers: list[str], asked: list[Path]) -> Iterator[Rule]:
    own = _claude_folder(client)
    folders: dict[Path, str | None] = {}
    for project, state in table(document, "projects").items():
        obstacle = None if Path(project) in asked else f"it holds only in {project}"
        folders[Path(project, ".claude")] = obstacle
        for server in items(state, "disabledMcpServers"):
            yield Rule(f"disabledMcpServers: {server}", path, str(server), "*", obstacle)
    folders |= dict.fromkeys([own, path.with_name(".claude"), *(project / ".claude" for project in asked)])
    files = [(file, obstacle) for folder, obstacle in folders.items() for file in _claude_settings(folder)]
    for file, obstacle in [(path, None), *files]:
        settings = document if file == path else read_document(file)
        for decision in ("deny",) if obstacle else ("deny", "ask", "allow"):
            for text in map(str, items(settings, "permissions", decision)):
                name, conditional, _ = text.strip().partition("(")
                if name.startswith("mcp__"):
                    problem = obstacle or _obstacle(decision) or ("it depends on arguments" if conditional else None)
                    yield Rule(f"{decision} {text}", file, *_split(name.removeprefix("mcp__"), "__", servers), problem)


def _cursor(path: Path) -> Iterator[Rule]:
    for file in (path.with_name("cli-config.json"), path.with_name("cli.json")):
        for decision in ("deny", "allow"):
            for text in map(str, items(read_document(file), "permissions", decision)):
                if found := re.fullmatch(r"Mcp\(([^:]+)(?::(.+))?\)", text):
                    yield Rule(f"{decision} {text}", file, found[1], found[2] or "*", _obstacle(decision))


def _gemini(path: Path, document: JSON, servers: list[str]) -> Iterator[Rule]:
    def split(name: str) -> tuple[str, str]:
        if name.startswith("mcp_"):
            return _split(name.removeprefix("mcp_"), "_", servers)
        return _split(name, "__", servers) if "__" in name else ("*", name)

    for name in map(str, items(document, "tools", "exclude") + items(document, "excludeTools")):
        server, tool = split(name)
        yield Rule(f"exclude {name}", path, server, tool, "it names no server" if tool == name else None)
    for file in sorted(path.with_name("policies").glob("*.toml")):
        for rule in (each for each in items(read_document(file), "rule") if isinstance(each, dict)):
            conditional = "it has conditions" if rule.keys() & {"argsPattern", "modes", "toolAnnotations"} else None
            for name in map(str, items(rule, "toolName") or ["*"]):
                server, tool = (str(rule["mcpName"]), name) if "mcpName" in rule else split(name)
                if "mcpName" in rule or tool != name:
                    obstacle = _obstacle(rule.get("decision")) or conditional
                    yield Rule(f"{rule.get('decision')} {server}/{tool}", file, server, tool, obstacle)


def _zed(path: Path, document: JSON) -> Iterator[Rule]:
    for name in (permissions := table(document, "agent", "tool_permissions", "tools")):
        if found := re.fullmatch(r"mcp:(.+):([^:]+)", name):
            decision = value_at(permissions, name, "default") or "confirm"
            yield Rule(f"{decision} {name}", path, found[1], found[2], _obstacle(decision))
    default = value_at(document, "agent", "default_profile") or "write"
    for profile, settings in table(document, "agent", "profiles").items():
        for server, preset in table(settings, "context_servers").items():
            for tool in (tool for tool, enabled in table(preset, "tools").items() if enabled is False):
                obstacle = None if profile == default else f"it holds only in the profile {profile}"
                yield Rule(f"{server}: {tool} is off", path, server, tool, obstacle)
