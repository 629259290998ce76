"""Gemini CLI: lists of tools in its settings, `trust`, policy files and hooks."""

import glob
from collections.abc import Iterator
from pathlib import Path

from kota_clients._documents import KeyPath, items, read_document, table, value_at
from kota_clients._permissions.rule import Rewrite, Rule, Sources, appending, hooks, split
from kota_core import JSON

_LISTS: dict[KeyPath, str] = {
    ("tools", "exclude"): "deny",
    ("excludeTools",): "deny",
    ("tools", "confirmationRequired"): "ask",
    ("tools", "allowed"): "allow",
    ("tools", "core"): "allow",
}
_DECISIONS = {"deny": "deny", "allow": "allow", "ask_user": "ask"}
_CONDITIONS = {"argsPattern", "modes", "toolAnnotations", "subagent", "interactive"}
_SYSTEM_POLICIES = Path("/etc/gemini-cli/policies")


def rules(sources: Sources) -> Iterator[Rule]:
    spelling = sources.client.tool_name.replace("{server}", "{entry}")
    for file, document, condition in sources.configs():
        is_private = sources.is_private(file)
        yield from hooks(file, document)
        for place, decision in _LISTS.items():
            for name in map(str, items(document, *place)):
                server, tool = _split(name, sources)
                if tool != name or decision == "deny":
                    rewrite = appending(place, spelling) if is_private and tool != name else None
                    why = "it names no server" if tool == name else condition
                    yield Rule(f"{place[-1]} {name}", file, decision, server, tool, why, rewrite)
        for name, entry in table(document, "mcpServers").items():
            if value_at(entry, "trust") is True and not condition:
                rewrite = appending(("tools", "allowed"), spelling) if is_private else None
                yield Rule(f"trust in {name}", file, "allow", glob.escape(name), "*", None, rewrite, changes_rank=True)
        for policy in sorted(file.with_name("policies").glob("*.toml")):
            yield from _policy(sources, policy, condition, is_private=is_private)
        named = [
            Path(str(each)).expanduser() for key in ("policyPaths", "adminPolicyPaths") for each in items(document, key)
        ]
        for each in named:
            for policy in [each] if each.is_file() else sorted(each.glob("*.toml")):
                yield from _policy(sources, policy, condition, is_private=False)
    for policy in sorted(_SYSTEM_POLICIES.glob("*.toml")) if sources.client.key == "gemini" else ():
        yield from _policy(sources, policy, None, is_private=False)
    for file in sources.client.path.parent.glob("extensions/*/hooks/hooks.json"):
        yield from hooks(file, read_document(file))


def _split(name: str, sources: Sources) -> tuple[str, str]:
    if name.startswith("mcp__"):  # as Qwen Code writes it
        return split(name.removeprefix("mcp__"), "__", sources.servers)
    if name.startswith("mcp_"):
        return split(name.removeprefix("mcp_"), "_", sources.servers)
    return split(name, "__", sources.servers) if "__" in name else ("*", name)


def _policy(sources: Sources, file: Path, condition: str | None, *, is_private: bool) -> Iterator[Rule]:
    for rule in (each for each in items(read_document(file), "rule") if isinstance(each, dict)):
        why = "it has conditions" if rule.keys() & _CONDITIONS else condition
        for name in map(str, items(rule, "toolName") or ["*"]):
            server, tool = _split(name, sources)
            if "mcpName" in rule:
                server, tool = str(rule["mcpName"]), tool if name.startswith("mcp_") else name
            if "mcpName" in rule or tool != name:
                decision = _DECISIONS.get(str(rule.get("decision")), "unknown")
                text = f"{rule.get('decision')} {server}/{tool}"
                yield Rule(text, file, decision, server, tool, why, _copying(rule) if is_private else None)


def _copying(rule: JSON) -> Rewrite:
    """The copy has the same priority and conditions."""
    return lambda entry, tool: (("rule",), [rule | {"mcpName": entry, "toolName": tool}])
