"""Whether a client's rule about a tool is still met by the name that the client saw."""

import fnmatch
import glob
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from attrs import frozen

from kota_clients._clients import Client, own_files
from kota_clients._documents import items, read_document
from kota_clients._entries import own_keys
from kota_clients._permissions import read_rules
from kota_clients._permissions.rule import DENIAL_WINS, Rule, full_names, spellings
from kota_clients._survey import Found, entries_for_kota

Name = tuple[str, str]
"""An entry's, and that of a tool in it."""


@frozen
class ClientRules:
    client: Client
    entries: list[Found]
    """Those that start KOTA."""
    rules: list[Rule]

    @classmethod
    def read(cls, client: Client, recorded: Iterable[Path], servers: Iterable[str]) -> "ClientRules":
        entries, rules = [], []
        for path in dict.fromkeys([*own_files(client), *recorded]):
            if ours := entries_for_kota(path, client, document := read_document(path)):
                entries += ours
                rules += read_rules(client, path, document, [*(each.name for each in ours), *servers], [])
                rules += [rule for found in ours for rule in _exclusions(path, found)]
        return cls(client, entries, rules)

    def passed(self, names: list[Name], seen: Name) -> Rule | None:
        """A rule that restricts a tool by one of its `names`, and that nothing stands in for under `seen`."""
        holding = [rule for rule in self.rules if self._matches(rule, seen)]
        concerning = [rule for rule in self.rules if any(self._matches(rule, name) for name in names if name != seen)]
        # Where order decides, an allowance that only the new name meets may overrule what holds for both.
        if self.client.like not in DENIAL_WINS and any(r.decision == "allow" and r not in concerning for r in holding):
            holding = [rule for rule in holding if rule not in concerning or rule.decision == "unknown"]
        restricting = (rule for rule in concerning if rule.decision != "allow")
        return next((rule for rule in restricting if not any(_stands_in(each, rule) for each in holding)), None)

    def _matches(self, rule: Rule, name: Name) -> bool:
        entry, tool = name
        if rule.pattern is None:
            return rule.covers(entry) and any(fnmatch.fnmatchcase(each, rule.tool) for each in spellings(tool))
        names = full_names(self.client, entry, [tool])
        if re.fullmatch(r"[\w|, -]+", rule.pattern) and self.client.like != "gemini":  # a list of whole names
            return not set(names).isdisjoint(re.findall(r"[\w-]+", rule.pattern))
        try:
            return any(re.search(rule.pattern, each) for each in names)
        except re.error:
            return False


def _stands_in(other: Rule, rule: Rule) -> bool:
    return other.decision in (rule.decision, "deny") and other.condition in (None, rule.condition)


def _exclusions(path: Path, found: Found) -> Iterator[Rule]:
    for each in map(str, items(own_keys(found.entry), "toolFilters")):
        if each.startswith("!"):
            yield Rule(f"the tools that are off in {found.name}", path, "deny", glob.escape(found.name), each[1:])
