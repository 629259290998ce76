"""A set of rules, and those of them that hold for one call."""

from collections.abc import Iterable, Sequence
from functools import partial
from weakref import WeakKeyDictionary

from attrs import evolve, field, frozen

from kota_core import JSON, Entry, FilterContext, Gateway, Rule, Tool, Tools
from kota_rules._conditions import Condition, Conditions
from kota_rules._coverage import Coverage, leads_on
from kota_rules._paths import Place
from kota_rules._places import place_of
from kota_rules._reading import Then, WrittenRule

_SAYS = {"deny": "denied by", "ask": "run only after a yes, by", "allow": "allowed by"}
_DEFAULT_SAYS = {"deny": "denied, since no rule allows it", "ask": "run only after a yes, since no rule allows it"}


@frozen(eq=False)
class Matched(Rule):
    """A rule of `[[rules]]` that holds for a call."""

    marks: frozenset[str] = field(default=frozenset(), kw_only=True)
    decides: bool = field(default=True, kw_only=True)
    """False for one that only marks."""


def _matched(rule: WrittenRule) -> Matched:
    marking = f"marked {', '.join(sorted(rule.marks))} by"
    return Matched(
        rule.file.name,
        rule.name,
        rule.then or "allow",
        says=f'{_SAYS[rule.then] if rule.then else marking} the rule "{rule.name}"',
        for_admin=rule.for_admin,
        marks=rule.marks,
        decides=rule.then is not None,
    )


def _faulty(rule: WrittenRule, fault: str) -> Matched:
    fault = fault.replace(str(rule.file), rule.file.name)  # a colleague need not learn the path
    says = f'denied until the user corrects the rule "{rule.name}" ({fault})'
    return Matched(rule.file.name, rule.name, "deny", says=says)


@frozen
class _Plan:
    """What the rules have to say of one entry, as far as that does not depend on a call."""

    catalog: Tools
    always: list[Matched]
    conditional: list[tuple[list[Matched], Conditions]]
    facts: JSON
    default: list[Matched]


class Book:
    def __init__(self, gateway: Gateway, rules: Sequence[WrittenRule], default: Then) -> None:
        self.rules, self.default = rules, default
        self.is_empty = not rules and default == "allow"
        self.has_marks = any(rule.marks or (rule.condition and _reads_marks(rule.condition)) for rule in rules)
        self.named_marks = {mark for rule in rules if rule.condition for mark in rule.condition.reads.marks}
        self._gateway = gateway
        self._coverages = [Coverage(rule, gateway) for rule in rules]
        self._plans: WeakKeyDictionary[Entry, _Plan] = WeakKeyDictionary()
        self._conditions: dict[tuple[Condition, ...], Conditions] = {}

    def judge(self, entry: Entry, context: FilterContext, marks: Iterable[str]) -> list[Matched]:
        plan = self._plan_for(entry)
        held = plan.always
        for rules, conditions in plan.conditional:
            facts = {
                name: plan.facts[name] if name in plan.facts else self._fact(name, context, marks)
                for name in conditions.facts
            }
            outcomes = conditions.outcomes(context.arguments or {}, facts, partial(self._place_of, entry, context))
            if any(outcomes):
                pairs = (pair for pair in zip(rules, outcomes, strict=True) if pair[1])
                held = held + [each for rule, outcome in pairs for each in _as_held(rule, outcome)]
        return held if not plan.default or any(each.decides for each in held) else held + plan.default

    def needs_arguments(self, entry: Entry) -> bool:
        return any(conditions.reads_arguments for _, conditions in self._plan_for(entry).conditional)

    def slips(self) -> list[str]:
        """Of all the tools that are known."""
        catalog = self._gateway.catalog
        found = (each.slip_for(tool, catalog) for each in self._coverages for tool in catalog.values())
        return list(dict.fromkeys(filter(None, found)))

    def tools_of(self, rule: WrittenRule) -> list[str]:
        catalog, coverage = self._gateway.catalog, self._coverages[self.rules.index(rule)]
        return [name for name, tool in catalog.items() if coverage.has(tool, catalog)]

    def _fact(self, name: str, context: FilterContext, marks: Iterable[str]) -> object:
        if name == "session.marks":
            return sorted(marks)
        if name == "session.client":
            return str(context.session.client_info.get("name") or "") if context.session else ""
        return self._folder_of(context) if name == "session.folder" else context.caller.user

    def _place_of(self, entry: Entry, context: FilterContext) -> Place:
        return place_of(self._gateway, entry, self._folder_of(context))

    def _folder_of(self, context: FilterContext) -> str | None:
        folder = context.session and context.session.folder
        if folder is None and self._gateway.process.address is None and context.caller.endpoint:  # the shell's
            folder = context.caller.endpoint.folder
        return str(folder) if folder else None

    def _plan_for(self, entry: Entry) -> _Plan:
        catalog = self._gateway.catalog
        if (plan := self._plans.get(entry)) is None or plan.catalog is not catalog:
            plan = self._plans[entry] = self._planned(entry, catalog)
        return plan

    def _planned(self, entry: Entry, catalog: Tools) -> _Plan:
        always, conditional = [], {}
        for coverage in self._coverages:
            rule = coverage.rule
            fault = coverage.slip_for(entry, catalog)
            if fault:
                self._gateway.warn(fault)
            elif not coverage.has(entry, catalog):
                if not coverage.lends_marks(entry, catalog):
                    continue
                rule = evolve(rule, then=None)
            if fault := fault or rule.fault:
                always += [_faulty(rule, fault)] * (rule.then != "allow" or bool(rule.marks))
            elif rule.condition:
                conditional[_matched(rule)] = rule.condition
            else:
                always.append(_matched(rule))
        groups = []
        for on_disk in (False, True):  # only the outcomes of the first can be kept
            own = {rule: each for rule, each in conditional.items() if each.reads_the_disk == on_disk}
            if (key := tuple(own.values())) and key not in self._conditions:
                self._conditions[key] = Conditions(key)
            groups += [(list(own), self._conditions[key])] if own else []
        is_read_only = entry.read_only and not (isinstance(entry, Tool) and entry.takes_url)
        facts = {"tool.name": entry.name, "tool.server": entry.source, "tool.read_only": is_read_only}
        has_default = self.default != "allow" and entry.kind in ("tool", "method") and not leads_on(entry)
        default = (
            [Matched("kota.toml", "policy.default", self.default, says=_DEFAULT_SAYS[self.default])]
            if has_default
            else []
        )
        return _Plan(catalog, always, groups, facts, default)


def _reads_marks(condition: Condition) -> bool:
    return "session.marks" in condition.reads.variables


def _as_held(rule: Matched, outcome: bool | str) -> list[Matched]:
    if outcome is True:
        return [rule]
    unclear = evolve(rule, says=f"{rule.says}, whose condition could not be worked out: {outcome}")
    if rule.then != "allow":
        return [unclear]
    return [evolve(unclear, decides=False)] if rule.marks else []
