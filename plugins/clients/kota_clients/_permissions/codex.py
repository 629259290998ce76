"""Codex: approval modes within a server's entry, and hooks."""

import glob
from collections.abc import Iterator

from kota_clients._documents import items, read_document, table, value_at
from kota_clients._permissions.rule import Rule, Sources, hooks, setting


def rules(sources: Sources) -> Iterator[Rule]:
    for file, document, condition in sources.configs():
        yield from hooks(file, document)
        yield from hooks(beside := file.with_name("hooks.json"), read_document(beside))
        for name in table(document, "mcp_servers"):
            entry, server = table(document, "mcp_servers", name), glob.escape(name)
            if condition:  # a project's table is merged into the user's
                yield Rule(f"[mcp_servers.{name}]", file, "unknown", server, "*", condition)
                continue
            modes = {"*": {"approval_mode": entry["default_tools_approval_mode"]}} if _has_default(entry) else {}
            modes |= {glob.escape(tool): table(entry, "tools", tool) for tool in table(entry, "tools")}
            for tool, options in modes.items():
                mode = value_at(options, "approval_mode")
                rewrite = setting(("mcp_servers", "{entry}", "tools", "{tool}"), options)
                decision = "allow" if mode in ("approve", None) else "ask"
                text = f"approval_mode {mode or 'auto'} for {name}/{tool}"
                yield Rule(text, file, decision, server, tool, None, rewrite if sources.is_private(file) else None)
            if items(entry, "omit_tools_from"):
                yield Rule(f"omit_tools_from of {name}", file, "unknown", server)


def _has_default(entry: dict[str, object]) -> bool:
    return entry.get("default_tools_approval_mode", "auto") != "auto"
