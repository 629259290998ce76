"""Claude Code: `permissions` and `hooks` in settings files, and the tools that agents and skills name."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from kota_clients._clients import Client, known_projects
from kota_clients._documents import items, read_document, table
from kota_clients._permissions.rule import Rule, Sources, appending, hooks, split
from kota_core import JSON

MANAGED_FOLDERS = (Path("/etc/claude-code"), Path("/Library/Application Support/ClaudeCode"))
_SETTINGS = ("settings.json", "settings.local.json", "managed-settings.json")
_WITH_FRONT_MATTER = ("agents/**/*.md", "commands/**/*.md", "skills/*/SKILL.md")


def own_folder(client: Client) -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or client.path.with_name(".claude")).expanduser()


def settings_in(folder: Path) -> list[Path]:
    files = [*(folder / name for name in _SETTINGS), *sorted(folder.glob("managed-settings.d/*.json"))]
    return list(filter(os.path.isfile, files))


def rules(sources: Sources) -> Iterator[Rule]:
    path, own = sources.path, own_folder(sources.client)
    conditions = {
        project: None if project in sources.projects else f"it holds only in {project}"
        for project in [*known_projects(sources.document), *sources.projects]
    }
    for project, state in table(sources.document, "projects").items():
        for server in map(str, items(state, "disabledMcpServers")):
            yield Rule(f"disabledMcpServers: {server}", path, "deny", server, "*", conditions[Path(project)])
        for text in map(str, items(state, "allowedTools")):
            yield from _permission(sources, path, "allow", text, conditions[Path(project)], is_private=False)
    folders = {project / ".claude": condition for project, condition in conditions.items()}
    folders |= dict.fromkeys([own, path.with_name(".claude"), *MANAGED_FOLDERS])
    yield from _settings(sources, path, sources.document, None, is_private=False)
    for folder, condition in folders.items():
        for file in settings_in(folder):
            is_private = folder == own or file.name == "settings.local.json"
            yield from _settings(sources, file, read_document(file), condition, is_private=is_private)
        for file in (file for pattern in _WITH_FRONT_MATTER for file in folder.glob(pattern) if file.is_file()):
            front_matter = file.read_text("utf-8", "replace").partition("\n---")[0]
            for name in re.findall(r"mcp__([\w*-]+)", front_matter):
                yield Rule(f"mcp__{name}", file, "unknown", *split(name, "__", sources.servers))
    for file in own.glob("plugins/cache/*/*/*/hooks/hooks.json"):
        yield from hooks(file, read_document(file))


def _settings(
    sources: Sources, file: Path, settings: JSON, condition: str | None, *, is_private: bool
) -> Iterator[Rule]:
    yield from hooks(file, settings)
    for decision in ("deny", "ask", "allow"):
        for text in map(str, items(settings, "permissions", decision)):
            yield from _permission(sources, file, decision, text, condition, is_private=is_private)
    for denied in items(settings, "deniedMcpServers"):
        if isinstance(denied, dict) and "serverName" in denied:
            yield Rule(
                f"deniedMcpServers: {denied['serverName']}", file, "deny", str(denied["serverName"]), "*", condition
            )


def _permission(
    sources: Sources, file: Path, decision: str, text: str, condition: str | None, *, is_private: bool
) -> Iterator[Rule]:
    name, has_arguments, _ = text.strip().partition("(")
    if name.startswith("mcp__"):
        server, tool = split(name.removeprefix("mcp__"), "__", sources.servers)
        condition = condition or ("it depends on arguments" if has_arguments else None)
        rewrite = (
            appending(("permissions", decision), "mcp__{entry}__{tool}") if is_private and not has_arguments else None
        )
        yield Rule(f"{decision} {text}", file, decision, server, tool, condition, rewrite, takes_globs=True)
