"""Cursor's and Zed's rules, and the lists of approved tools that editors keep in an entry."""

import glob
import re
from collections.abc import Iterator

from kota_clients._documents import items, read_document, table, value_at
from kota_clients._permissions.rule import Rewrite, Rule, Sources, appending, setting
from kota_core import JSON

_ZED_DECISIONS = {"deny": "deny", "allow": "allow", "confirm": "ask"}


def approvals_in_entries(sources: Sources) -> Iterator[Rule]:
    def approving(key: str) -> Rewrite:
        return lambda entry, tool: ((*section, entry, key), [tool])

    section = sources.client.section_in(sources.document)
    for name, entry in table(sources.document, *section).items():
        for key in ("autoApprove", "alwaysAllow"):
            for tool in map(str, items(entry, key)):
                text = f"{key} {tool} in {name}"
                yield Rule(text, sources.path, "allow", glob.escape(name), tool, None, approving(key))


def cursor_rules(sources: Sources) -> Iterator[Rule]:
    for config, _, condition in sources.configs():
        for file in (config.with_name("cli-config.json"), config.with_name("cli.json")):
            for decision in ("deny", "allow"):
                rewrite = (
                    appending(("permissions", decision), "Mcp({entry}:{tool})") if sources.is_private(config) else None
                )
                for text in map(str, items(read_document(file), "permissions", decision)):
                    if found := re.fullmatch(r"Mcp\(([^:]+)(?::(.+))?\)", text):
                        yield Rule(f"{decision} {text}", file, decision, found[1], found[2] or "*", condition, rewrite)
        rewrite = appending(("mcpAllowlist",), "{entry}:{tool}") if sources.is_private(config) else None
        for text in map(str, items(read_document(file := config.with_name("permissions.json")), "mcpAllowlist")):
            server, _, tool = text.strip().partition(":")
            server = next((name for name in sources.servers if name.lower() == server.lower()), server)
            yield Rule(f"mcpAllowlist {text}", file, "allow", server, tool or "*", condition, rewrite)
        for event, hooks in table(read_document(file := config.with_name("hooks.json")), "hooks").items():
            if hooks and ("MCP" in event or "Tool" in event):
                yield Rule(f"the {event} hook", file, "unknown", pattern="")


def zed_profile(document: JSON, name: str | None = None) -> JSON:
    """A profile, by default the one in use. Of those that the user has not set, only `write` has every server."""
    name = name or str(value_at(document, "agent", "default_profile") or "write")
    return {"enable_all_context_servers": name == "write"} | table(document, "agent", "profiles", name)


def zed_rules(sources: Sources) -> Iterator[Rule]:
    for file, document, condition in sources.configs():
        place = ("agent", "tool_permissions", "tools")
        for name, options in table(document, *place).items():
            if found := re.fullmatch(r"mcp:(.+):([^:]+)", name):
                word = str(value_at(options, "default") or "confirm")
                rewrite = setting((*place, "mcp:{entry}:{tool}"), options) if sources.is_private(file) else None
                yield Rule(
                    f"{word} {name}", file, _ZED_DECISIONS.get(word, "unknown"), found[1], found[2], condition, rewrite
                )
        default = value_at(document, "agent", "default_profile") or "write"
        for name in table(document, "agent", "profiles"):
            profile = zed_profile(document, name)
            why = condition if name == default else f"it holds only in the profile {name}"
            for server, preset in table(profile, "context_servers").items():
                for tool, is_on in table(preset, "tools").items():
                    if is_on is False:
                        yield Rule(f"{server}: {tool} is off", file, "deny", server, tool, why)
                    elif not profile["enable_all_context_servers"]:
                        yield Rule(f"{server}: {tool} is on in the profile {name}", file, "unknown", server, tool)
