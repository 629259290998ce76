"""The one access decision. Lists, calls, routes, sections and `kota why` all come here."""

import logging
from collections.abc import Iterable, Mapping

from kota_core._api.access import BY_STRENGTH, REFUSING, Decision, Judge, Rule
from kota_core._api.entries import Entry
from kota_core._api.filters import FilterContext

log = logging.getLogger("kota")

ALLOWED = Decision()


def decide(
    entries: Mapping[str, Entry], rules: Iterable[Rule], context: FilterContext, *, in_full: bool = False
) -> dict[str, Decision]:
    """The decision for each of these entries that any rule holds for. The others are allowed.

    Unless `in_full`, the first rule that refuses an entry is its last, since none could let it through again.
    """
    held: dict[str, list[Rule]] = {}
    for rule in rules:
        try:
            if not (selected := rule.selects(entries, context)):
                continue
            names = [name for name in selected if name in entries]
        except Exception:
            log.exception("%s in %s failed, so it holds for everything", rule.name, rule.source)
            names = list(entries)
        for name in names:
            held.setdefault(name, []).append(rule)
        if rule.then in REFUSING and not in_full:
            refused = set(names)
            entries = {name: entry for name, entry in entries.items() if name not in refused}
    return {name: _strongest_first(reasons) for name, reasons in held.items()} if held else {}


def judged(entry: Entry, judges: Iterable[Judge], context: FilterContext) -> list[Rule]:
    """The rules that hold for this one call."""
    try:
        return [rule for judge in judges for rule in judge(entry, context)] if context.arguments is not None else []
    except Exception:
        log.exception("The rules could not be applied to %s, so it is denied", entry.name)
        return [
            Rule("a plugin", "kota_rules", "deny", says="denied, since the rules have failed. The log has the cause")
        ]


def _strongest_first(reasons: list[Rule]) -> Decision:
    reasons.sort(key=lambda rule: -BY_STRENGTH.index(rule.then))
    return Decision(tuple(reasons), reasons[0].then)
