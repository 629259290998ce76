"""The interceptor that swaps a large result for a preview."""

import json
from typing import Any

from kota_core import JSON, Bundle, Call, Entry, Handler, Tool, estimate_tokens
from kota_large_results._excerpts import compact, outline, page
from kota_large_results._store import ResultStore, Stored, private_session

READER = "large_results_read"
_MAX_OUTLINE_CHARACTERS = 400


class Shortener:
    def __init__(self, bundle: Bundle, store: ResultStore, budget: int) -> None:
        self._bundle = bundle
        self._store = store
        self._budget = budget
        self._tools_used: dict[Call, list[Entry]] = {}

    async def intercept(self, call: Call, proceed: Handler) -> JSON:
        """Only what is about to reach a client is shortened: a tool that calls another gets the whole result."""
        if call.method != "tools/call" or not call.from_client:
            return await proceed(call)
        if call.parent is not None:
            # What a tool calls with rights of its own is no concern of its caller's.
            if (outermost := _outermost(call)).caller.identity == call.caller.identity:
                self._tools_used.get(outermost, []).append(call.entry)
            return await proceed(call)
        used = self._tools_used[call] = [call.entry]
        try:
            result = await proceed(call)
        finally:
            del self._tools_used[call]
        # A search, a toolbox's list or a page is how the model reaches the rest, so it stays whole.
        if all(isinstance(tool, Tool) and tool.essential for tool in used) or estimate_tokens(result) <= self._budget:
            return result
        reader = call.gateway.catalog.get(READER)
        if reader is None or not call.gateway.gate.permits(reader, call.caller):
            return result  # this caller could never read the rest
        parts, shape = await self._bundle.run(_analyse, result)
        if sum(map(estimate_tokens, parts.values())) <= self._budget:
            return result
        key = self._store.put(Stored(parts, call.caller, tuple(used), private_session(call)))
        return result if key is None else _preview(result, key, parts, shape, self._budget)


def _outermost(call: Call) -> Call:
    while call.parent is not None:
        call = call.parent
    return call


def _text_of(block: Any) -> str | None:
    if not isinstance(block, dict):
        return None
    holder = block.get("resource") if block.get("type") == "resource" else block
    if block.get("type") not in ("text", "resource") or not isinstance(holder, dict):
        return None
    if not isinstance(text := holder.get("text"), str):
        return None
    return text if holder is block else f"[{holder.get('uri')}]\n{text}"


def _blocks(result: JSON) -> list[Any]:
    return content if isinstance(content := result.get("content"), list) else []


def _analyse(result: JSON) -> tuple[dict[str, str], str | None]:
    """The parts to store, and the shape of the first if it is JSON."""
    text = "\n".join(text for text in map(_text_of, _blocks(result)) if text is not None)
    parts = {"text": text} if text else {}
    if (structured := result.get("structuredContent")) is not None and not _says_the_same(text, structured):
        parts["structured"] = compact(structured)
    return parts, outline(next(iter(parts.values()), ""))


def _says_the_same(text: str, structured: Any) -> bool:
    try:
        return bool(structured == {"result": text} or json.loads(text) == structured)
    except (ValueError, RecursionError):
        return False


def _preview(result: JSON, key: str, parts: dict[str, str], shape: str | None, budget: int) -> JSON:
    text = next(iter(parts.values()))
    start = page(text, 0, budget // 4)
    note = (
        f"[Large result, stored as id {key}. Above are the first {len(start['text'])} of {len(text)} characters. "
        f'Read on with the tool {READER} (through kota_call_readonly if it is not listed): {{"id": "{key}", '
        f'"offset": {len(start["text"])}}}, or search it with "grep".'
    )
    if shape:
        note += f' It is JSON, so "select" and "fields" work too. Its shape: {shape[:_MAX_OUTLINE_CHARACTERS]}.'
    if len(parts) > 1:
        note += f' It also has {len(parts["structured"])} characters of structured content: add "structured": true.'
    return {
        **{name: value for name, value in result.items() if name != "structuredContent"},
        "content": [
            {"type": "text", "text": start["text"]},
            {"type": "text", "text": note + "]"},
            *(block for block in _blocks(result) if _text_of(block) is None),
        ],
        "_meta": {**(result.get("_meta") or {}), "kota/storedResult": {"id": key, "characters": len(text)}},
    }
