"""The tool `kota_search`."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from typing import Annotated

from kota_core import JSON, Call, Tool, ToolError
from kota_search._answers import MOST_MORE, Detail, answer
from kota_search._databases import SQL_QUERY, asks_for_figures, runs_sql
from kota_search._service import ToolSearch
from kota_search._view import is_findable

_CATCH_UP_SECONDS = 120
# A connection outlives a conversation, so a server's instructions come again after a while.
_REMIND_SECONDS = 600
_CATCH_UP_STEP_SECONDS = 2
_NEAREST = 5
_DOUBTS = {
    "none": "Nothing matches. Try other words once, and then tell the user that no tool does this.",
    "weak": "Nothing matches well, so these may be unrelated. Use one only if its description fits the task.",
}


class _Instructed(dict[str, float]):
    """A connection's state: by server, when its instructions are due again."""


class _Lateness:
    """That of one set of servers."""

    def __init__(self) -> None:
        self.has_pending = False
        self.catching_up: asyncio.Task[None] | None = None


class Finder:
    def __init__(self, search: ToolSearch, wait: float) -> None:
        self._search = search
        self._wait = wait
        self._of_all = _Lateness()
        self._tasks: set[asyncio.Task[None]] = set()

    async def kota_search(
        self,
        call: Call,
        query: Annotated[str, "What the tool should do, in a few words. Name the product, if there is one."],
        limit: Annotated[int, {"minimum": 1, "maximum": 100}] = 5,
        detail: Detail | None = None,
    ) -> JSON:
        """Find tools for a task among all the user's connected services; most tools are not listed until found.
        Gives the best matches, and names the next in `more`. Search for an exact name to get all about that tool."""
        if not query.strip():
            raise ToolError('query is empty. Say what the tool should do, like "create a pull request".')
        gateway = call.gateway
        # A server that was late once does not get to delay every search.
        late = call.connection.state(_Lateness) if call.connection.has_own_servers else self._of_all
        pending = await gateway.discover(0 if late.has_pending else self._wait, call.caller)
        late.has_pending = bool(pending)
        if pending and late.catching_up not in self._tasks:
            late.catching_up = task = asyncio.create_task(self._catch_up(call, pending))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        best, rest, notices = await self._choose(call, query, limit)
        extras = {
            "pending": pending,
            "notices": notices + _namesakes(best),
            "instructions": self._instructions(call, best),
        }
        found = answer(query, best, rest, detail or self._search.detail_for(call.caller))
        return found | {key: value for key, value in extras.items() if value}

    async def _choose(self, call: Call, query: str, limit: int) -> tuple[list[Tool], list[Tool], list[str]]:
        """The tools to describe, those to name, and what to say of them."""

        def is_allowed(tool: Tool) -> bool:
            return is_findable(tool) and call.gateway.gate.permits(tool, call.caller)

        ranked, notices, fit = await self._search.rank(query, is_allowed, limit + MOST_MORE, caller=call.caller)
        best, rest = ([], ranked[:_NEAREST]) if fit == "none" else (ranked[:limit], ranked[limit:])
        if asks_for_figures(query) and not any(map(runs_sql, best)):
            for tool in (await self._search.rank(SQL_QUERY, lambda each: runs_sql(each) and is_allowed(each), 1)).tools:
                notices.append(f"If the answer is in a database, {tool.name} runs SQL.")
                rest = [each for each in rest if each is not tool]
                if fit == "good":
                    rest = [tool, *rest]
                else:
                    best, rest, fit = [*best[: limit - 1], tool], [*best[limit - 1 :], *rest], "weak"
        return best, rest, ([_DOUBTS[fit]] if fit in _DOUBTS else []) + notices

    def _instructions(self, call: Call, tools: list[Tool]) -> dict[str, str]:
        """Those of the tools' servers that this client has not been given lately."""
        given, now = call.connection.state(_Instructed) if call.from_client else {}, time.monotonic()
        vetted = {tool.source: call.gateway.gate.vetted(tool.source, tool.source_instructions) for tool in tools}
        due = {source: text for source, text in vetted.items() if text and given.get(source, 0) <= now}
        given.update(dict.fromkeys(due, now + _REMIND_SECONDS))
        return due

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        yield
        for task in self._tasks:
            task.cancel()

    async def _catch_up(self, call: Call, pending: list[str]) -> None:
        """Index late servers as they arrive, so that slow rankers are ready by the next search."""
        for _ in range(_CATCH_UP_SECONDS // _CATCH_UP_STEP_SECONDS):
            before, pending = pending, await call.gateway.discover(_CATCH_UP_STEP_SECONDS, call.caller)
            if pending != before:
                await self._search.prepare()
            if not pending:
                return


def _namesakes(tools: list[Tool]) -> list[str]:
    bundles = {tool.source for tool in tools if tool.original_name is None}
    keys = {key for key in bundles if any(tool.name.startswith(f"{key}__") for tool in tools)}
    return [
        f"{key}__* (two underscores) belongs to a server, and {key}_* to KOTA. They share no data."
        for key in sorted(keys)
    ]
