"""opencode: `permissions`, `permission` and `tools`, whose globs match `SERVER_TOOL`, and plugins."""

import fnmatch
from collections.abc import Iterator
from pathlib import Path

from kota_clients._clients import working_folder
from kota_clients._documents import items, table
from kota_clients._permissions.rule import Rewrite, Rule, Sources, setting, spellings, split
from kota_core import JSON


def rules(sources: Sources) -> Iterator[Rule]:
    folders = [
        sources.client.path.parent,
        *(project / ".opencode" for project in [working_folder(), *sources.projects]),
    ]
    for file, document, condition in sources.configs():
        yield from _permissions(sources, file, document, condition)
        for name, agent in (each for key in ("agents", "agent", "mode") for each in table(document, key).items()):
            yield from _permissions(sources, file, table(agent), f"it holds only for the agent {name}")
        for plugin in items(document, "plugins") + items(document, "plugin"):
            yield Rule(f"the plugin {plugin}, which may watch tools by name", file, "unknown", pattern="")
    for folder in dict.fromkeys(folders):
        for file in filter(Path.is_file, [*folder.glob("plugin*/*.[jt]s"), *folder.glob("plugin*/*/index.[jt]s")]):
            if any(event in file.read_text("utf-8", "replace") for event in ("tool.", "permission.")):
                yield Rule("a hook on tools", file, "unknown", pattern="")
        for file in filter(Path.is_file, folder.glob("agent*/**/*.md")):
            front_matter = file.read_text("utf-8", "replace").partition("\n---")[0]
            for server in sources.servers:
                if any(f"{name}{mark}" in front_matter for name in spellings(server) for mark in "_*"):
                    yield Rule(f"the tools of the agent {file.stem}", file, "unknown", server)


def _permissions(sources: Sources, file: Path, holder: JSON, condition: str | None) -> Iterator[Rule]:
    decisions: JSON = {name: "allow" if is_on else "deny" for name, is_on in table(holder, "tools").items()}
    older = [{"action": name, "effect": each} for name, each in (decisions | table(holder, "permission")).items()]
    can_add = not condition and sources.is_private(file) and not isinstance(holder.get("permission"), str)
    for rule in _in_force(older):
        rewrite = setting(("permission", "{entry}_{tool}"), rule["effect"]) if can_add else None
        yield from _rule(sources, file, rule, condition, rewrite)
    for rule in _in_force(list(map(table, items(holder, "permissions")))):
        why = condition or (None if rule.get("resource", "*") == "*" else "it names a resource")
        yield from _rule(sources, file, rule, why, _copying(rule) if can_add else None)


def _in_force(rules: list[JSON]) -> list[JSON]:
    """The last rule that matches wins, so one for every tool ends those before it."""
    for_all = [at for at, rule in enumerate(rules) if rule.get("action") == rule.get("resource", "*") == "*"]
    return rules[for_all[-1] + 1 if for_all else 0 :]


def _rule(sources: Sources, file: Path, rule: JSON, condition: str | None, rewrite: Rewrite | None) -> Iterator[Rule]:
    name, decision = str(rule.get("action", "*")), rule.get("effect")
    server, tool = split(name, "_", sources.servers)
    is_known = any(server in spellings(each) for each in sources.servers)
    if is_known and name != server and decision in ("allow", "ask", "deny"):
        yield Rule(f"{decision} {name}", file, decision, server, tool, condition, rewrite, takes_globs=True)
    elif "*" in name or "?" in name or (is_known and name != server):
        yield Rule(f"the permission {name}", file, "unknown", pattern=f"^{fnmatch.translate(name)}")
    elif name.endswith(("_mcp_resource", "_mcp_resources")):
        yield Rule(f"the permission {name}", file, "unknown", str(rule.get("resource", "*")).partition(":")[0])


def _copying(rule: JSON) -> Rewrite:
    return lambda entry, tool: (("permissions",), [rule | {"action": f"{entry}_{tool}"}])
