"""Which tools a rule is about, and whether it has mistyped one of them or one of their arguments."""

from collections.abc import Iterable

from kota_core import Entry, Gateway, NamePatterns, Tool, Tools, is_slip
from kota_rules._reading import WrittenRule


def leads_on(entry: Entry) -> bool:
    """Such as `kota_call` or a script. Each call that it makes meets the rules itself."""
    return isinstance(entry, Tool) and entry.essential


class Coverage:
    def __init__(self, rule: WrittenRule, gateway: Gateway) -> None:
        self.rule = rule
        self._opens = rule.then == "allow"
        self._globs = NamePatterns(rule.tools, or_all=True)
        self._named = NamePatterns(glob for glob in self._globs.named if glob.strip("*"))
        self._slips = gateway.gate.forbidding(rule.tools, rule.place("tools"))
        self._declared: tuple[Tools, set[str]] | None = None

    def has(self, entry: Entry, catalog: Tools) -> bool:
        if self.names(entry):
            return True
        # A name that its server does not list may be another spelling of one that it does.
        is_unlisted = entry.kind == "tool" and bool(entry.original_name) and entry.name not in catalog
        return is_unlisted and not self._opens and self._names_a_sibling(entry, catalog)

    def lends_marks(self, entry: Entry, catalog: Tools) -> bool:
        """An unknown method may bring in whatever one of its server's tools does."""
        can_mark = bool(self.rule.marks) and self.rule.then != "deny"
        return entry.kind == "method" and can_mark and self._names_a_sibling(entry, catalog)

    def _names_a_sibling(self, entry: Entry, catalog: Tools) -> bool:
        return any(self.names(each) for each in catalog.values() if each.source == entry.source)

    def names(self, entry: Entry) -> bool:
        # A server chooses its own names, so they may close a tool but never open one.
        names = entry.full_names if self._opens else entry.names
        globs = self._globs if entry.kind == "tool" and not leads_on(entry) else self._named
        return globs.matches(names) and not self._globs.excepts(entry.names)

    def slip_for(self, entry: Entry, catalog: Tools) -> str | None:
        """A sentence that begins with the line, if the rule nearly names this tool or one of its arguments."""
        rule, file = self.rule, self.rule.file.name
        if not rule.is_trusted:
            return None
        if not self.names(entry):
            if entry.kind == "tool" and not leads_on(entry) and (typed := self._slips.slip_for(entry)):
                return f"{rule.place('tools', file=file)}: {typed} matches nothing. Did you mean {entry.name}?"
            return None
        if rule.condition is None or not (read := rule.condition.reads.arguments):
            return None
        if self._declared is None or self._declared[0] is not catalog:
            covered = filter(self.names, catalog.values())
            self._declared = catalog, {name for each in covered for name in arguments_of(each)}
        for typed in sorted(read - self._declared[1]):
            for meant in (each for each in arguments_of(entry) if each not in read and is_slip(typed, each)):
                problem = f"{entry.name} has no argument {typed}. Did you mean {meant}?"
                return f"{rule.place('when', file=file)}: {problem}"
        return None


def arguments_of(entry: Entry) -> Iterable[str]:
    schema = entry.definition.get("inputSchema")
    fields = schema.get("properties") if isinstance(schema, dict) else None
    return fields if isinstance(fields, dict) else ()
