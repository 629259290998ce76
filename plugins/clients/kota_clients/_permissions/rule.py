"""One rule of a client's, whatever its own spelling."""

import fnmatch
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from attrs import frozen

from kota_clients._clients import Client, files_in, known_projects, own_files, project_of
from kota_clients._documents import KeyPath, items, read_document, table, value_at
from kota_core import JSON

# These have a denial win over every allowance. In the others, order or priority decides.
DENIAL_WINS = ("claude-code", "cursor", "windsurf", "zed")

Rewrite = Callable[[str, str], tuple[KeyPath, Any]]
"""From the names of KOTA's entry and of a tool behind it, to a place in the rule's file and what to put there.

A list is added to the list in that place.
"""


@frozen
class Rule:
    text: str
    """As the client has it."""
    file: Path
    decision: str
    """`deny`, `ask`, `allow`, or `unknown` where only the client can tell, as with a hook."""
    server: str = "*"
    """A glob."""
    tool: str = "*"
    """A glob."""
    condition: str | None = None
    """Why it does not hold for every call."""
    rewrite: Rewrite | None = None
    takes_globs: bool = False
    """Whether `rewrite` may be given a glob."""
    changes_rank: bool = False
    """Whether what `rewrite` writes has another priority than the rule itself."""
    pattern: str | None = None
    """A regular expression for the name that the model uses, where that cannot be split into server and tool."""

    @property
    def is_plain_denial(self) -> bool:
        return self.decision == "deny" and not self.condition and self.pattern is None

    def covers(self, server: str) -> bool:
        return any(name == self.server or fnmatch.fnmatchcase(name, self.server) for name in spellings(server))


@frozen
class Sources:
    """Where to look for rules."""

    client: Client
    path: Path
    document: JSON
    servers: list[str]
    projects: list[Path]
    """Those whose rules count as the user's own."""

    def configs(self) -> Iterator[tuple[Path, JSON, str | None]]:
        """The client's configs, each with the condition under which its rules hold."""
        yield self.path, self.document, None
        own = dict.fromkeys([*own_files(self.client), self.client.path])
        if self.path in own:
            for file in files_in([*self.projects, *known_projects(self.document)], self.client):
                yield file, read_document(file), f"it holds only in {project_of(file, self.client)}"
        if self.path in own or project_of(self.path, self.client):
            yield from ((file, read_document(file), None) for file in own if file != self.path)

    def is_private(self, file: Path) -> bool:
        """Whether KOTA may add a rule to it: a project's file is shared with others."""
        return project_of(file, self.client) is None


def spellings(name: str) -> list[str]:
    """A name, and what clients make of it within a tool's name."""
    return list(dict.fromkeys([name, re.sub(r"[^\w-]", "_", name), re.sub(r"\W", "_", name)]))


def full_names(client: Client, server: str, tools: Collection[str]) -> list[str]:
    """As a hook or a regular expression sees a server's tools."""
    return [
        client.tool_name.format(server=each, tool=tool)
        for each in spellings(server)
        for own in tools
        for tool in spellings(own)
    ]


def split(name: str, separator: str, servers: list[str]) -> tuple[str, str]:
    """A server's name may itself hold the separator, so the longest known one wins."""
    for server in sorted(servers, key=len, reverse=True):
        for spelling in spellings(server):
            if f"{name}{separator}".startswith(f"{spelling}{separator}"):
                return spelling, name[len(spelling) + len(separator) :] or "*"
    server, _, tool = name.partition(separator)
    return server, tool or "*"


def appending(place: KeyPath, spelling: str) -> Rewrite:
    """`spelling` has `{entry}` and `{tool}` in it."""
    return lambda entry, tool: (place, [spelling.format(entry=entry, tool=tool)])


def setting(place: KeyPath, value: Any) -> Rewrite:
    """The keys of `place` have `{entry}` and `{tool}` in them."""
    return lambda entry, tool: (tuple(key.format(entry=entry, tool=tool) for key in place), value)


def hooks(file: Path, document: JSON) -> Iterator[Rule]:
    """The hooks on tools, which Claude Code, Codex and Gemini CLI write alike."""
    for event in table(document, "hooks"):
        for group in items(document, "hooks", event):
            matcher = str(value_at(group, "matcher") or "*").strip()
            text = f"the {event} hook on {matcher}"
            if re.search("tool|mcp|^permission", event, re.I):
                yield Rule(text, file, "unknown", pattern="" if matcher == "*" else matcher)
            elif event.startswith("Elicitation") and matcher != "*":  # it matches servers' names
                yield Rule(text, file, "unknown", matcher if re.fullmatch(r"[\w-]+", matcher) else "*")
            for server in filter(None, (value_at(hook, "server") for hook in items(group, "hooks"))):
                yield Rule(f"{text}, which calls it,", file, "unknown", str(server))
