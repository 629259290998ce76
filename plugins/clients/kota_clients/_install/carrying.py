"""Keeping a client's rules in force for a server whose tools get new names."""

import fnmatch
import glob
import re
from pathlib import Path
from typing import Any

from attrs import frozen

from kota_clients._clients import Client
from kota_clients._configured import Configured
from kota_clients._documents import KeyPath, is_read_only
from kota_clients._merging import can_block
from kota_clients._permissions.rule import DENIAL_WINS, Rule, full_names, spellings


class CannotCarry(Exception):
    """Its text says why the server must stay in the client."""


@frozen
class Addition:
    rule: Rule
    place: KeyPath
    value: Any

    @property
    def file(self) -> Path:
        return self.rule.file


@frozen
class Move:
    """A server on its way from a client's entry to the single entry."""

    client: Client
    name: str
    twin: Configured
    entry: str
    """The name of KOTA's entry."""
    tools: dict[str, str] | None
    """Each tool's new name by its own, if they are known."""
    route: str | None
    """A listed tool through which every other can be run."""

    def carry(self, rules: list[Rule]) -> list[Addition]:
        """What to add to the client's files. Denials that hold everywhere go on the blocklist instead."""
        own = [rule for rule in rules if self._concerns(rule)]
        if self.client.like not in DENIAL_WINS:
            self._refuse_exceptions(own)
        self._refuse_wider_allowance(rules, own)
        return [each for rule in own if not self._is_blocked(rule) for each in self._again(rule)]

    def _is_blocked(self, rule: Rule) -> bool:
        """The blocklist goes by a tool's own name, and so misses a rule that spells `a.b` as `a_b`."""
        is_spelt_alike = all(fnmatch.fnmatchcase(own, rule.tool) for own in self._tools_under(rule))
        return can_block(rule, self.twin) and is_spelt_alike

    def _concerns(self, rule: Rule) -> bool:
        if rule.pattern is not None:
            return may_match(rule.pattern, self.client, self.name, self.tools)
        holds_already = rule.tool == "*" and rule.covers(self.entry) and rule.decision != "unknown"
        names_another_tool = glob.has_magic(rule.server) and self.tools is not None and not self._tools_under(rule)
        return rule.covers(self.name) and not holds_already and not names_another_tool

    def _tools_under(self, rule: Rule) -> dict[str, str]:
        tools = (self.tools or {}).items()
        return {own: new for own, new in tools if any(fnmatch.fnmatchcase(each, rule.tool) for each in spellings(own))}

    def _refuse_exceptions(self, own: list[Rule]) -> None:
        asking = [rule for rule in own if rule.decision != "allow" and not rule.is_plain_denial]
        for allowance in (rule for rule in own if rule.changes_rank and asking):
            raise CannotCarry(f"{allowance.text}, written again, could overrule {asking[0].text} in {asking[0].file}")
        for denial in (rule for rule in own if rule.is_plain_denial):
            for other in (rule for rule in own if rule.decision != "deny" and rule.pattern is None):
                if fnmatch.fnmatchcase(other.tool, denial.tool):
                    raise CannotCarry(f"{denial.text} in {denial.file} may have an exception, {other.text}")

    def _refuse_wider_allowance(self, rules: list[Rule], own: list[Rule]) -> None:
        if any(rule.decision == "allow" and rule.tool == "*" and not rule.condition for rule in own):
            return
        for rule in (rule for rule in rules if rule.decision == "allow" and rule.covers(self.entry)):
            if not rule.covers(self.name) and (rule.tool == "*" or rule.tool == self.route):
                raise CannotCarry(f"{rule.text} in {rule.file} would allow all its tools unasked")

    def _again(self, rule: Rule) -> list[Addition]:
        where = f"{rule.text} in {rule.file}"
        if rule.pattern is not None or rule.decision == "unknown":
            raise CannotCarry(f"{where} may depend on its tools' present names")
        if self.route:
            raise CannotCarry(f"{where} would not hold for a call through {self.route}")
        if rule.rewrite is None or is_read_only(rule.file):
            raise CannotCarry(f"{where} cannot be written again for the new names")
        if self.tools is None:
            raise CannotCarry(f"{where} needs the names of its tools, which `kota refresh {self.twin.name}` learns")
        known = list(self._tools_under(rule).values())
        whole = self.twin.prefix + rule.tool
        if rule.takes_globs and re.fullmatch(r"[\w-]+", self.twin.prefix, re.A) and "*" in rule.tool:
            names = [whole, *(name for name in known if not fnmatch.fnmatchcase(name, whole))]
        elif glob.has_magic(rule.tool) and rule.decision != "allow":
            raise CannotCarry(f"{where} could not cover the tools that it may add later")
        else:
            names = known or [whole] * (not glob.has_magic(whole))
        return [Addition(rule, *rule.rewrite(self.entry, name)) for name in names]


def may_match(pattern: str, client: Client, server: str, tools: dict[str, str] | None) -> bool:
    """Whether a hook's or a rule's regular expression can match a tool of this server. In doubt, it can."""
    if re.fullmatch(r"[\w|, -]+", pattern):
        pattern = "|".join(re.findall(r"[\w-]+", pattern))
        # Such a list is of whole names, except in Gemini CLI, whose built-in tools' names are like any server's.
        if client.like != "gemini":
            return any(f"mcp__{name}" in pattern for name in spellings(server))
    if tools is None:
        return True
    try:
        is_named = any(start in pattern for start in full_names(client, server, [""]))
        return any(re.search(pattern, name) for name in full_names(client, server, tools)) or is_named
    except re.error:
        return True
