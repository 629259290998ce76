"""The rules' three places on the call path."""

import asyncio
from collections.abc import Awaitable, Iterator
from itertools import combinations

from kota_core import JSON, Call, Entry, FilterContext, Gateway, Handler, Refusal
from kota_rules._book import Book, Matched
from kota_rules._coverage import Coverage
from kota_rules._following import SAVING_SECONDS, RuleFile
from kota_rules._marks import Marks
from kota_rules._projects import ProjectRules

_MOST_COMBINED = 6


def _parts_of(marks: list[str]) -> Iterator[tuple[str, ...]]:
    count = len(marks)
    sizes = range(count + 1) if count <= _MOST_COMBINED else (0, 1, count - 1, count)
    return (part for size in sizes for part in combinations(marks, size))


def _judged(book: Book, entry: Entry, context: FilterContext, marks: set[str], foreign: set[str]) -> list[Matched]:
    """A mark can open a call too, so the rules are also asked without those that another file can give."""
    held = book.judge(entry, context, marks)
    for kept in _parts_of(sorted(foreign & book.named_marks)) if foreign and book.has_marks else ():
        more, known = book.judge(entry, context, (marks - foreign).union(kept)), {(e.name, e.then) for e in held}
        held = held + [each for each in more if (each.name, each.then) not in known]
    return held


class Enforcer:
    def __init__(self, file: RuleFile, marks: Marks, projects: ProjectRules) -> None:
        self._projects = projects
        self._file = file
        self._marks = marks

    def get_ready(self, call: Call, proceed: Handler) -> Awaitable[JSON]:
        """The decision cannot wait for anything, so what it needs is fetched here."""
        if (self._file.last_book.has_marks and self._marks.is_by_caller(call)) or self._file.is_being_saved:
            return self._once_ready(call, proceed)
        return proceed(call)

    async def _once_ready(self, call: Call, proceed: Handler) -> JSON:
        if self._file.is_being_saved:
            await asyncio.sleep(SAVING_SECONDS)
        if self._file.book().has_marks and self._marks.is_by_caller(call):
            await self._marks.fetch(call)
        return await proceed(call)

    def judge(self, entry: Entry, context: FilterContext) -> list[Matched]:
        book, others = self._file.book(), self._projects.books(context)
        has_marks = book.has_marks or any(each.has_marks for each in others)
        marks = self._marks.of(context.session, context.caller) if has_marks else ()
        if not others:
            return [] if book.is_empty else book.judge(entry, context, marks)
        held, has = list[Matched](), set(marks)
        for asked in (book, *others):
            # Rules that are not trusted may come from several edits, so they are foreign to each other.
            givers = (each for each in others if each is not asked or not each.is_trusted)
            held += _judged(asked, entry, context, has, has & {mark for each in givers for mark in each.given_marks})
        return held

    def books(self) -> list[Book]:
        """The user's, and those of the projects here."""
        return [self._file.book(), *self._projects.books(FilterContext())]

    def names_about(self, entry: Entry, gateway: Gateway) -> list[str]:
        return [rule.name for book in self.books() for rule in book.rules if Coverage(rule, gateway).names(entry)]

    def mark(self, call: Call, proceed: Handler) -> Awaitable[JSON]:
        if not (call.decision and call.decision.reasons):
            return proceed(call)
        marks = {mark for rule in call.decision.reasons if isinstance(rule, Matched) for mark in rule.marks}
        return (
            proceed(call)
            if self._marks.has_all(call, marks) and not call.approver
            else self._marked(call, proceed, marks)
        )

    async def _marked(self, call: Call, proceed: Handler, marks: set[str]) -> JSON:
        if call.approver and self._file.last_book.has_marks and self._marks.is_by_caller(call):
            await self._check_again(call)
        if not self._marks.has_all(call, marks):
            await self._marks.give(call, marks)
        return await proceed(call)

    async def _check_again(self, call: Call) -> None:
        """Another replica may have marked the caller while this call waited for its yes."""
        await self._marks.fetch(call)
        agreed = {rule.name for rule in call.asking_rules}
        context = FilterContext(caller=call.caller, arguments=call.arguments, session=call.session)
        for rule in self.judge(call.entry, context):
            if rule.then == "deny" or (rule.then == "ask" and rule.name not in agreed):
                raise Refusal(f"{call.entry.name} was not run: by now it is {rule.says}.")
