"""The tool `large_results_read`."""

from typing import Annotated

from kota_core import JSON, Bundle, Call, RawResult, ToolError
from kota_large_results import _excerpts
from kota_large_results._store import ResultStore, Stored, private_session

_ENVELOPE_TOKENS = 30


class Reader:
    def __init__(self, bundle: Bundle, store: ResultStore, budget: int) -> None:
        self._bundle = bundle
        self._store = store
        self._budget = budget - _ENVELOPE_TOKENS

    async def read(
        self,
        call: Call,
        id: str,
        offset: Annotated[int, "Where to go on: the next_offset of the last answer.", {"minimum": 0}] = 0,
        grep: Annotated[str | None, "Show only matches of this regular expression, in any case."] = None,
        select: Annotated[str | None, "A JSON Pointer, with * for every item: /items/*/name."] = None,
        fields: Annotated[list[str] | None, "Keep only these keys of the selected objects."] = None,
        structured: Annotated[bool, "Read the structured content, not the text."] = False,
    ) -> JSON:
        """Read a piece of a tool result that was too large to show: page through it, search it or select from it."""
        stored = self._store.get(id)
        if stored is None and (holder := id.partition(".")[0]) != call.gateway.process.id:
            for ask in call.gateway.collect("kota_replicas"):
                return RawResult(await ask(holder, call))
        if stored is None or not _may_read(call, stored):
            raise ToolError(f"There is no stored result {id[:40]}; it may have expired. Call the tool again.")
        text = (structured and stored.parts.get("structured")) or next(iter(stored.parts.values()))

        def excerpt() -> JSON:
            chosen = _excerpts.select(text, select or "", fields) if select or fields else text
            if grep:
                return _excerpts.matches(chosen, grep, offset, self._budget)
            return _excerpts.page(chosen, offset, self._budget)

        return await self._bundle.run(excerpt)


def _may_read(call: Call, stored: Stored) -> bool:
    if stored.session != private_session(call):
        return False
    reader, maker = call.caller, stored.caller
    # A token may be named like the owner, whom no scope limits.
    same_caller = reader.identity == maker.identity and (reader.permits is None) == (maker.permits is None)
    current = call.gateway.catalog
    return same_caller and all(
        tool.name in current and call.gateway.gate.permits(current[tool.name], reader) for tool in stored.tools
    )
