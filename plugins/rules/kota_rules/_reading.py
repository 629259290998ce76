"""`[[rules]]` as it is written, checked and compiled."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from attrs import Factory, evolve, fields_dict, frozen

from kota_core import ConfigError, did_you_mean, is_slip
from kota_rules._conditions import Condition, compiled

Then = Literal["allow", "ask", "deny"]
BY_STRENGTH: tuple[Then, ...] = ("allow", "ask", "deny")
_HEADER = re.compile(r"""^[ \t]*\[\[[ \t]*["']?rules["']?[ \t]*\]\]""", re.MULTILINE)
_MOST_RULES = 1000


@frozen(kw_only=True)
class RuleKeys:
    """One table of `[[rules]]`."""

    name: Annotated[str, "What a model, the history and `kota why` call it."] = ""
    tools: Annotated[tuple[str, ...], "Globs of full names; !glob excludes. By default all tools."] = ("*",)
    when: Annotated[str, "A condition in CEL. By default true."] = "true"
    then: Annotated[Then | None, "What happens to a call that matches."] = None
    mark: Annotated[str | None, "The session bears this once such a call runs."] = None
    approver: Annotated[Literal["user", "admin"], "Who may say yes to a user's call."] = "user"


@frozen(kw_only=True, eq=False)
class WrittenRule:
    name: str
    file: Path
    lines: dict[str, int] = Factory(dict)
    """Where each key stands, and under "" the table."""
    tools: tuple[str, ...] = ("*",)
    condition: Condition | None = None
    then: Then | None = None
    marks: frozenset[str] = frozenset()
    for_admin: bool = False
    fault: str | None = None
    """What is wrong with it. It then denies all that it is about."""
    is_trusted: bool = True
    """False for a stranger's, whose words must not be quoted."""

    def place(self, key: str, *, file: object = None) -> str:
        line = self.lines.get(key) or self.lines.get("")
        return f"{file or self.file}: {f'line {line}' if line else self.name}: {key or 'rules'}"


def read_rules(text: str, file: Path) -> list[WrittenRule]:
    """Raises `ConfigError` if no rule can be told from the next. A single rule's error is its `fault`."""
    try:
        tables = (document := tomllib.loads(text)).get("rules", [])
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{file}: {error}. Correct the TOML there.") from None
    if not isinstance(tables, list) or not all(isinstance(each, dict) for each in tables):
        raise ConfigError(f"{file}: rules: expected tables. Begin each rule with [[rules]], in double brackets.")
    if len(tables) > _MOST_RULES:
        raise ConfigError(f"{file}: rules: there may be {_MOST_RULES:,}. Join some, with globs.")
    if document.get("default") in ("ask", "deny"):
        raise ConfigError(f"{file}: default: has no effect there. Write it under [policy].")
    return rules_from(tables, file, _lines_of(text, len(tables))) + list(_under_a_wrong_heading(document, file))


def rules_from(
    tables: list[dict[str, Any]], file: Path, lines: list[dict[str, int]] | None = None
) -> list[WrittenRule]:
    lines = lines or [{} for _ in tables]
    rules = [_read(table, file, own, number) for number, (table, own) in enumerate(zip(tables, lines, strict=True), 1)]
    return [_with_marks_checked(rule, {mark for each in rules for mark in each.marks}) for rule in rules]


def _under_a_wrong_heading(document: dict[str, Any], file: Path) -> Iterator[WrittenRule]:
    """Such as `[[rule]]`. The core refuses to start with one, but does not look again after an edit."""
    for key, value in document.items():
        for table in (value if isinstance(value, list) else [value]) if key != "rules" else ():
            if isinstance(table, dict) and table.keys() & {"then", "mark"} and is_slip(key, "rules"):
                fault = f"{file}: [[{key}]]: no such plugin is installed. Did you mean rules?"
                yield evolve(_read(table, file, {}, 1), fault=fault)


def _lines_of(text: str, count: int) -> list[dict[str, int]]:
    starts = [found.start() for found in _HEADER.finditer(text)]
    if len(starts) != count:  # they are written inline
        return [{} for _ in range(count)]
    found, line = [], 1 + text.count("\n", 0, starts[0]) if starts else 1
    for start, end in zip(starts, [*starts[1:], len(text)], strict=False):
        own = {"": line}
        for offset, words in enumerate(text[start:end].split("\n")):
            if key := re.match(r"""\s*["']?([\w-]+)["']?\s*=""", words):
                own.setdefault(key[1], line + offset)
        found.append(own)
        line += text.count("\n", start, end)
    return found


class _Fault(Exception):
    pass


def _read(table: dict[str, Any], file: Path, lines: dict[str, int], number: int) -> WrittenRule:
    name = table["name"].strip() if isinstance(table.get("name"), str) else ""
    rule = WrittenRule(name=name or f"rule {number}", file=file, lines=lines)
    try:
        rule = evolve(rule, tools=_texts(table, "tools", 'globs in quotes, like ["git__push*"]') or ("*",))
        rule = evolve(rule, then=_choice(table, "then", BY_STRENGTH))
        for key in table.keys() - (known := fields_dict(RuleKeys)).keys():
            hint = did_you_mean(key.lower(), known) or f" A rule has {', '.join(known)}."
            raise _Fault(key, f"unknown key.{hint}")
        if not isinstance(table.get("name", ""), str):
            raise _Fault("name", "expected a text in quotes.")
        marks = frozenset(_texts(table, "mark", 'a word in quotes, like "untrusted"'))
        if rule.then is None and not marks:
            raise _Fault("", 'it does nothing. Add then = "deny", "ask" or "allow", or a mark.')
        for_admin = _choice(table, "approver", ("user", "admin")) == "admin"
        if for_admin and rule.then != "ask":
            raise _Fault("approver", 'has no effect without then = "ask".')
        return evolve(rule, marks=marks, for_admin=for_admin, condition=_condition(table.get("when", True)))
    except _Fault as fault:
        return evolve(rule, fault=f"{rule.place(fault.args[0])}: {fault.args[1]}")


def _texts(table: dict[str, Any], key: str, expected: str) -> tuple[str, ...]:
    if key not in table:
        return ()
    texts = table[key] if isinstance(table[key], list) else [table[key]]
    if not texts or not all(isinstance(each, str) and each.strip() and each.isprintable() for each in texts):
        raise _Fault(key, f"expected {expected}.")
    return tuple(each.strip() for each in texts)


def _choice(table: dict[str, Any], key: str, choices: tuple[str, ...]) -> Any:
    if key in table and (word := str(table[key]).strip().lower()) not in choices:
        raise _Fault(key, f"expected one of {', '.join(choices)}.{did_you_mean(word, choices)}")
    return word if key in table else None


def _condition(when: object) -> Condition | None:
    if when is True or when == "true":
        return None
    if when is not False and not (isinstance(when, str) and when.strip()):
        raise _Fault("when", """expected a condition in quotes, like 'args.branch == "main"'.""")
    try:
        return compiled(when or "false")
    except ConfigError as error:
        raise _Fault("when", str(error)) from None


def _with_marks_checked(rule: WrittenRule, given: set[str]) -> WrittenRule:
    """A plugin may give other marks, so only one that nearly is a rule's is a fault."""
    for typed in sorted(rule.condition.reads.marks - given) if rule.condition else ():
        for meant in (each for each in sorted(given) if is_slip(typed, each)):
            return evolve(rule, fault=f"{rule.place('when')}: no rule gives the mark {typed}. Did you mean {meant}?")
    return rule
