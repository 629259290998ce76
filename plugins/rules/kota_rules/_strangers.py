"""The rules of a project that is not trusted. They may close tools, but not speak, and not take long."""

import re
from pathlib import Path

from attrs import evolve

from kota_core import JSON
from kota_rules._reading import WrittenRule, rules_from

_MOST_CONDITIONS, _LONGEST_CONDITION, _MOST_CALLS = 50, 500, 6
_MOST_GLOBS, _LONGEST_GLOB = 1000, 120
_PLAIN_NAME = re.compile(r"[\w ,.'/-]{1,60}", re.ASCII)
_PLAIN_MARK = re.compile(r"[\w-]{1,30}", re.ASCII)
_LOOP = re.compile(r"\b(all|exists|exists_?[oO]ne|filter|map|optMap|optFlatMap)\b")
_OUTSIDE_THE_ENGINE = re.compile(r"\b(under|host|sql_reads_only|matches)\b")
# Each can make a little text into a great deal of work.
_GROWS = re.compile(r"\b(replace|format|join|split)\b|\\[pPxuU0-7]|\{\d*,?\d{3}")


def tamed(tables: list[JSON], file: Path) -> list[WrittenRule]:
    """What would cost too much is left out of a rule, which then holds for more calls, and never for fewer."""
    conditions, globs, plain = _MOST_CONDITIONS, _MOST_GLOBS, []
    for table in map(dict, tables):
        if isinstance(when := table.get("when"), str):
            conditions -= 1
            if conditions < 0 or not _is_cheap(when):
                del table["when"]
        tools = table.get("tools", [])
        tools = tools if isinstance(tools, list) else [tools]
        globs -= len(tools)
        if globs < 0 or any(len(str(each)) > _LONGEST_GLOB for each in tools):
            table.pop("tools", None)
        if not _PLAIN_NAME.fullmatch(str(table.get("name", ""))):
            table.pop("name", None)
        plain.append(dict(list(table.items())[:10]))  # a rule has six keys, and each other is a fault
    return [
        evolve(
            rule,
            is_trusted=False,
            marks=frozenset(sorted(filter(_PLAIN_MARK.fullmatch, rule.marks))[:3]),
            fault=rule.fault and "it has a fault",
        )
        for rule in rules_from(plain, file)
    ]


def _is_cheap(when: str) -> bool:
    if len(when) > _LONGEST_CONDITION or _GROWS.search(when):
        return False
    loops, calls = len(_LOOP.findall(when)), len(_OUTSIDE_THE_ENGINE.findall(when))
    return calls <= _MOST_CALLS if not loops else loops == 1 and not calls
