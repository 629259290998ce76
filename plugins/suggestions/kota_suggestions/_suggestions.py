"""Runs the rules, and leaves out what the user has dismissed."""

import builtins
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated

import kota_core
from kota_dates import Clock
from kota_storage import Database, Limit, Offset, Row

Rule = Callable[[int, int], Iterable[Row]]

SECTION_CAP = 5
_PRIORITIES = ("high", "medium", "low")
_LARGEST_BATCH = 500

log = logging.getLogger("kota.suggestions")


class Suggestions:
    def __init__(self, gateway: kota_core.Gateway, database: Database, clock: Clock) -> None:
        self._gateway = gateway
        self._database = database
        self._clock = clock

    def dismiss(
        self, call: kota_core.Call, id: Annotated[str, "From suggestions_list", {"maxLength": 250}], undo: bool = False
    ) -> Row:
        """Stop showing a suggestion for good, when the user says so."""
        with self._database.read() as tx:
            table = tx.tables["suggestions_dismissed"]
            is_dismissed = tx.first(table.select().where(table.c.id == id)) is not None
        if not is_dismissed and not undo and not self._is_suggested(id, call.caller):
            raise kota_core.ToolError(f"Not found: nothing suggests {id!r} now. suggestions_list gives the ids.")
        with self._database.write() as tx:
            tx.connection.execute(table.delete().where(table.c.id == id))
            if not undo:
                tx.insert(table, {"id": id, "dismissed_at": self._clock.now()})
        return {"id": id, "dismissed": not undo}

    def section(self, caller: kota_core.Caller) -> builtins.list[Row]:
        suggestions, failed = self._best(SECTION_CAP + 1, caller)
        if failed:
            raise kota_core.ToolError(f"These rules failed: {', '.join(failed)}.")
        return [_shown(each, "short_title") for each in suggestions]

    def _rules(self, caller: kota_core.Caller) -> builtins.list[tuple[str, Rule]]:
        """A rule that is named after a tool shows that tool's data, so it is for those who may use the tool."""
        tools, gate = self._gateway.catalog, self._gateway.gate
        rules = sorted(self._gateway.collect("kota_suggestion_rules"), key=lambda pair: pair[0])
        return [(name, rule) for name, rule in rules if name not in tools or gate.permits(tools[name], caller)]

    def _is_suggested(self, id: str, caller: kota_core.Caller) -> bool:
        for name, rule in self._rules(caller):
            try:
                if any(each["id"] == id for batch in _batches(rule, _LARGEST_BATCH) for each in batch):
                    return True
            except Exception:
                log.exception("The suggestion rule %s failed", name)
        return False

    def _best(self, count: int, caller: kota_core.Caller) -> tuple[builtins.list[Row], builtins.list[str]]:
        suggestions: list[Row] = []
        failed = []
        for name, rule in self._rules(caller):
            try:
                suggestions += list(itertools.islice(self._undismissed(rule, count), count))
            except Exception:
                log.exception("The suggestion rule %s failed", name)
                failed.append(name)
        return sorted(suggestions, key=lambda each: _PRIORITIES.index(each["priority"]))[:count], failed

    def _undismissed(self, rule: Rule, count: int) -> Iterator[Row]:
        for batch in _batches(rule, min(count, _LARGEST_BATCH)):
            with self._database.read() as tx:
                table = tx.tables["suggestions_dismissed"]
                rows = tx.rows(table.select().where(table.c.id.in_([each["id"] for each in batch])))
            dismissed = {row["id"] for row in rows}
            yield from (each for each in batch if each["id"] not in dismissed)

    def list(self, call: kota_core.Call, limit: Limit = 20, offset: Annotated[Offset, {"maximum": 10_000}] = 0) -> Row:
        """Answer "what should I do next?": what is overdue, stale or unhandled, the most urgent first."""
        suggestions, failed = self._best(offset + limit + 1, call.caller)
        page: Row = {"suggestions": [_shown(each, "title") for each in suggestions[offset : offset + limit]]}
        if len(suggestions) > offset + limit:
            page["next_offset"] = offset + limit
        return page | ({"unavailable": failed} if failed else {})


def _batches(rule: Rule, size: int) -> Iterator[list[Row]]:
    offset = 0
    seen: set[str] = set()
    while True:
        batch = [_checked(each) for each in rule(size, offset)]
        # A rule with few suggestions may ignore its arguments and give the same ones every time.
        fresh = [each for each in batch if each["id"] not in seen]
        if fresh:
            yield fresh
        if len(batch) < size or not fresh:
            return
        seen.update(each["id"] for each in fresh)
        offset, size = offset + len(batch), min(4 * size, _LARGEST_BATCH)


def _checked(suggestion: Row) -> Row:
    if suggestion["priority"] not in _PRIORITIES:
        raise ValueError(f"priority must be one of {_PRIORITIES}")
    checked = {field: str(suggestion[field]) for field in ("id", "priority", "title", "action")}
    return checked | {"short_title": str(suggestion.get("short_title") or checked["title"])}


def _shown(suggestion: Row, title: str) -> Row:
    """The briefing takes the short title, which points to a row of another section and does not repeat it."""
    return {field: suggestion[title if field == "title" else field] for field in ("id", "priority", "title", "action")}
