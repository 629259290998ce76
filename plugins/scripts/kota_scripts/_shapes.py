"""The outline of a value, like `{items: [{id: int, name: str}, …3 in all], next: None}`."""

from itertools import islice
from typing import Any

_MOST_LEVELS, _MOST_KEYS, _MOST_CHARACTERS, _SHOWN_OF_TEXT = 4, 16, 500, 100


def shape_of(value: Any) -> str:
    """A text has no structure but its wording, so its beginning stands for it."""
    if isinstance(value, str):
        return f"a str of {len(value):,} characters: {value[:_SHOWN_OF_TEXT]!r}{'…' * (len(value) > _SHOWN_OF_TEXT)}"
    return (
        shape
        if len(shape := _outline(value, 0, [_MOST_CHARACTERS // 5])) <= _MOST_CHARACTERS
        else f"{shape[:_MOST_CHARACTERS]}…"
    )


def _outline(value: Any, level: int, budget: list[int]) -> str:
    budget[0] -= 1
    if not isinstance(value, dict | list) or level == _MOST_LEVELS or budget[0] < 0:
        return "None" if value is None else type(value).__name__
    if isinstance(value, list):
        more = f", …{len(value):,} in all" * (len(value) > 1)
        return f"[{_outline(value[0], level + 1, budget)}{more}]" if value else "[]"
    fields = [f"{key[:40]}: {_outline(each, level + 1, budget)}" for key, each in islice(value.items(), _MOST_KEYS)]
    return "{" + ", ".join(fields + ["…"] * (len(value) > _MOST_KEYS)) + "}"
