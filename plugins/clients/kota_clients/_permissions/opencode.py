"""opencode: `permission` and `tools`, whose globs match `SERVER_TOOL`, and plugins."""

import fnmatch
from collections.abc import Iterator
from pathlib import Path

from kota_clients._clients import working_folder
from kota_clients._documents import items, table
from kota_clients._permissions.rule import Rule, Sources, setting, spellings, split
from kota_core import JSON


def rules(sources: Sources) -> Iterator[Rule]:
    folders = [
        sources.client.path.parent,
        *(project / ".opencode" for project in [working_folder(), *sources.projects]),
    ]
    for file, document, condition in sources.configs():
        yield from _permissions(sources, file, document, condition)
        for agent in table(document, "agent"):
            yield from _permissions(
                sources, file, table(document, "agent", agent), f"it holds only for the agent {agent}"
            )
        for plugin in items(document, "plugin"):
            yield Rule(f"the plugin {plugin}, which may watch tools by name", file, "unknown", pattern="")
    for folder in dict.fromkeys(folders):
        for file in filter(Path.is_file, folder.glob("plugin*/*.[jt]s")):
            if any(event in file.read_text("utf-8", "replace") for event in ("tool.execute", "permission.ask")):
                yield Rule("a hook on tools", file, "unknown", pattern="")
        for file in filter(Path.is_file, folder.glob("agent*/**/*.md")):
            front_matter = file.read_text("utf-8", "replace").partition("\n---")[0]
            for server in sources.servers:
                if any(f"{name}{mark}" in front_matter for name in spellings(server) for mark in "_*"):
                    yield Rule(f"the tools of the agent {file.stem}", file, "unknown", server)


def _permissions(sources: Sources, file: Path, holder: JSON, condition: str | None) -> Iterator[Rule]:
    decisions: JSON = {name: "allow" if is_on else "deny" for name, is_on in table(holder, "tools").items()}
    names = list(decisions := decisions | table(holder, "permission"))
    # The last rule that matches wins, so one for every tool ends those before it.
    for name in names[names.index("*") + 1 if "*" in names else 0 :]:
        decision, (server, tool) = decisions[name], split(name, "_", sources.servers)
        is_known = any(server in spellings(each) for each in sources.servers)
        if is_known and name != server and isinstance(decision, str):
            can_add = not condition and sources.is_private(file) and not isinstance(holder.get("permission"), str)
            rewrite = setting(("permission", "{entry}_{tool}"), decision) if can_add else None
            yield Rule(f"{decision} {name}", file, decision, server, tool, condition, rewrite, takes_globs=True)
        elif "*" in name or "?" in name or (is_known and name != server):
            yield Rule(f"the permission {name}", file, "unknown", pattern=f"^{fnmatch.translate(name)}")
