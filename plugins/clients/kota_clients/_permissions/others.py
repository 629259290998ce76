"""Rules in the forms that many clients share. What may be a rule, and is not understood, counts as one."""

import glob
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kota_clients._documents import KeyPath, items, read_document, table
from kota_clients._permissions.rule import Rule, Sources, appending, hooks, spellings, split
from kota_clients._places import paths_for
from kota_core import JSON

_MAY_HOLD_RULES = re.compile(r"permission|polic|allow|den(y|ied)|block|approv|exclu|rule|hook|trust|tools|guard", re.I)
_READ_ELSEWHERE = {"permission", "permissions", "hooks", "tools", "excludeTools", "allowMCPServers"}
_READ_ELSEWHERE |= {"excludeMCPServers", "policyPaths", "adminPolicyPaths", "deniedMcpServers", "allowedMcpServers"}
_LISTS: dict[KeyPath, str] = {("permissions", word): word for word in ("deny", "ask", "allow")}
# As in Goose's permission.yaml.
_LISTS |= {("user", "never_allow"): "deny", ("user", "ask_before"): "ask", ("user", "always_allow"): "allow"}
_NO_RULES = ("disabledMcpServers", "smart_approve")


def rules(sources: Sources, *, has_a_reader: bool) -> Iterator[Rule]:
    """`has_a_reader` says that the client's own keys are read by code of its own."""
    client = sources.client
    for config, document, condition in sources.configs():
        if not has_a_reader or (client.like == "gemini" and client.key != "gemini"):
            yield from _lists(sources, config, document, condition, is_private=sources.is_private(config))
        if not has_a_reader:
            yield from hooks(config, document)
        understood = {*(_READ_ELSEWHERE if has_a_reader else ()), *(section[0] for section in client.sections)}
        for key, value in _rest(sources, document).items():
            if key not in understood and _MAY_HOLD_RULES.search(key):
                yield from _mentions(sources, config, key, value)
        for file in (file for each in client.rule_files for file in paths_for(each, config.parent) if file.is_file()):
            yield from _file(sources, file, condition, is_private=sources.is_private(config))


def _file(sources: Sources, file: Path, condition: str | None, *, is_private: bool) -> Iterator[Rule]:
    if file.suffix not in (".json", ".jsonc", ".toml", ".yaml", ".yml"):
        if "tool" in file.stem.lower() and "hook" in file.parent.name.lower():  # a program named for its event
            yield Rule(f"the hook {file.stem}", file, "unknown", pattern="")
        yield from _mentions(sources, file, file.stem, file.read_text("utf-8", "replace").partition("\n---")[0])
        return
    document = read_document(file)
    yield from _lists(sources, file, document, condition, is_private=is_private)
    yield from hooks(file, document)
    has_odd_hooks = "hook" in f"{file.parent.name}/{file.name}".lower() and not table(document, "hooks")
    if has_odd_hooks and re.search("tool|mcp", json.dumps(document, default=str), re.I):
        yield Rule("a hook on tools", file, "unknown", pattern="")
    for key, value in _rest(sources, document).items():
        if key not in _NO_RULES and _MAY_HOLD_RULES.search(json.dumps({key: value}, default=str)):
            yield from _mentions(sources, file, key, value)


def _lists(sources: Sources, file: Path, document: JSON, condition: str | None, *, is_private: bool) -> Iterator[Rule]:
    for place, decision in _LISTS.items():
        rewrite = appending(place, sources.client.tool_name.replace("{server}", "{entry}")) if is_private else None
        for text in items(document, *place):
            if named := _tool_in(sources, text):
                yield Rule(f"{place[-1]} {text}", file, decision, *named, condition, rewrite)


def _tool_in(sources: Sources, text: Any) -> tuple[str, str] | None:
    start, separator, _ = re.split(r"\{\w+\}", sources.client.tool_name)
    if not isinstance(text, str) or not text.startswith(start) or "(" in text or not (start or separator in text):
        return None
    return split(text.removeprefix(start), separator, sources.servers)


def _rest(sources: Sources, document: JSON) -> JSON:
    """Without the items that `_lists` has understood."""
    rest = dict(document)
    for key, inner in _LISTS:
        if unread := items(document, key, inner):
            rest[key] = table(rest, key) | {inner: [each for each in unread if not _tool_in(sources, each)]}
    return rest


def _mentions(sources: Sources, file: Path, key: str, value: Any) -> Iterator[Rule]:
    text = json.dumps(value, default=str, ensure_ascii=False)
    for server in (server for server in sources.servers if server != "kota"):
        names = "|".join(map(re.escape, spellings(server)))
        if re.search(rf"(?<![^\W_])({names})(?![^\W_])|mcp\(\*", text, re.I):
            yield Rule(f"{key}, which names {server}", file, "unknown", glob.escape(server))
