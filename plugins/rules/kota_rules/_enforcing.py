"""The rules' three places on the call path."""

import asyncio
from collections.abc import Awaitable

from kota_core import JSON, Call, Entry, FilterContext, Handler, Refusal
from kota_rules._book import Matched
from kota_rules._following import SAVING_SECONDS, RuleFile
from kota_rules._marks import Marks


class Enforcer:
    def __init__(self, file: RuleFile, marks: Marks) -> None:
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
        if (book := self._file.book()).is_empty:
            return []
        return book.judge(entry, context, self._marks.of(context.session, context.caller) if book.has_marks else ())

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
