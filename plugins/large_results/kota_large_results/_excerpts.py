"""Taking a piece of a stored text that fits a budget: a page, the matches of a pattern, or part of its JSON."""

import json
from typing import Any

from kota_core import JSON, ToolError, estimate_tokens
from kota_large_results._patterns import finder

_CONTEXT_BYTES = 160
_OUTLINE_KEYS = 20


def page(text: str, offset: int, budget: int) -> JSON:
    """Pages join up to the exact text."""
    if offset > len(text):
        raise ToolError(f"offset: {offset} is past the end; there are {len(text)} characters.")
    piece = text[offset : offset + budget * 4]
    while len(piece) > 1 and (cost := estimate_tokens([piece])) > budget:  # in a list, so that escapes count
        piece = piece[: max(1, len(piece) * budget // cost - 1)]
    end = offset + len(piece)
    return {"text": piece, "total_characters": len(text), "next_offset": end if end < len(text) else None}


def matches(text: str, pattern: str, offset: int, budget: int) -> JSON:
    """Each match with the rest of its line, or with its surroundings where the line is long."""
    search = finder(pattern)
    data = text[offset:].encode(errors="replace")
    found: list[JSON] = []
    shown = counted = 0
    line = text.count("\n", 0, offset) + 1
    while shown < len(data) and (match := search(data, shown)):
        first, last = match
        start = _character_start(data, max(data.rfind(b"\n", 0, first) + 1, first - _CONTEXT_BYTES, shown))
        limit = _character_start(data, min(last, first + _CONTEXT_BYTES) + _CONTEXT_BYTES)
        end = newline if (newline := data.find(b"\n", first, limit)) >= 0 else limit
        line += data.count(b"\n", counted, start)
        offset += len(data[counted:start].decode())
        counted, shown = start, end + (newline >= 0)
        entry = {"line": line, "offset": offset, "text": data[start:end].decode()}
        budget -= estimate_tokens(entry)
        if found and budget < 0:
            return {"matches": found, "next_offset": offset}
        found.append(entry)
    return {"matches": found, "next_offset": None}


def select(text: str, pointer: str, fields: list[str] | None) -> str:
    """The JSON text at a pointer, in which `*` stands for every item."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        raise ToolError("select and fields need JSON, and this is not. Use grep or offset.") from None
    steps = [step.replace("~1", "/").replace("~0", "~") for step in pointer.removeprefix("/").split("/")]
    picked = _descend(value, steps if pointer.removeprefix("/") else [], strict=True)
    return compact(_narrow(picked, set(fields)) if fields else picked)


def outline(text: str) -> str | None:
    """The shape of a JSON text, for writing a pointer into it."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return _shape(value, 3) if isinstance(value, dict | list) else None


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _character_start(data: bytes, position: int) -> int:
    while position < len(data) and data[position] & 0xC0 == 0x80:
        position += 1
    return min(position, len(data))


def _descend(value: Any, steps: list[str], *, strict: bool) -> Any:
    for depth, step in enumerate(steps):
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and step.isdecimal() and len(step) < 12 and int(step) < len(value):
            value = value[int(step)]
        elif step == "*" and isinstance(value, dict | list):
            items = value.values() if isinstance(value, dict) else value
            return [_descend(item, steps[depth + 1 :], strict=False) for item in items]
        elif strict:
            raise ToolError(f"select: no {compact(step[:80])} in {_shape(value, 1)}. Write it like /items/*/name.")
        else:
            return None
    return value


def _narrow(value: Any, fields: set[str]) -> Any:
    if isinstance(value, list):
        return [_narrow(item, fields) for item in value]
    return {key: item for key, item in value.items() if key in fields} if isinstance(value, dict) else value


def _shape(value: Any, depth: int) -> str:
    if isinstance(value, list):
        return f"[{len(value)} × {_shape(value[0], depth - 1)}]" if value and depth else f"[{len(value)} items]"
    if not isinstance(value, dict):
        return "value"
    if not depth:
        return "{…}"
    keys = [
        f"{key[:40]}: {_shape(item, depth - 1)}" if isinstance(item, dict | list) else key[:40]
        for key, item in list(value.items())[:_OUTLINE_KEYS]
    ]
    return "{" + ", ".join(keys + ["…"] * (len(value) > _OUTLINE_KEYS)) + "}"
