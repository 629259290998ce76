"""What is decided about keys and values without the database."""

import json
import unicodedata
from collections.abc import Iterator
from typing import Any, Literal

import kota_core

Category = Literal["preferences", "connections", "patterns", "shortcuts", "state"]

_LARGEST_VALUE = 64 * 1024
_CATEGORY_HINTS: dict[Category, tuple[str, ...]] = {
    "state": ("current", "active", "state", "status", "context", "session"),
    "shortcuts": ("shortcut", "alias", "abbreviation", "shorthand"),
    "patterns": ("pattern", "habit", "routine", "schedule"),
    "connections": ("contact", "colleague", "client", "friend", "team", "manager", "account"),
}


def fold(key: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", key).casefold().split())


def guess_category(key: str) -> Category:
    words = [word.removesuffix("s") for word in "".join(c if c.isalnum() else " " for c in fold(key)).split()]
    if not any(word.startswith(("prefer", "favo")) for word in words):
        for category, hints in _CATEGORY_HINTS.items():
            if any(hint.removesuffix("s") in words for hint in hints):
                return category
    return "preferences"


def encode(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    if len(text) > _LARGEST_VALUE:
        raise kota_core.ToolError(
            f"The value has {len(text):,} characters; the limit is {_LARGEST_VALUE:,}. Split it over several keys."
        )
    return text


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from texts_in(part)
    elif value is not None:
        yield str(value)


def merge(value: Any, addition: Any) -> Any:
    if isinstance(value, list):
        return value + (addition if isinstance(addition, list) else [addition])
    if isinstance(value, str) and isinstance(addition, str):
        return f"{value}\n{addition}"
    if isinstance(value, dict) and isinstance(addition, dict):
        return value | {
            field: merge(value[field], new) if _both_collections(value.get(field), new) else new
            for field, new in addition.items()
        }
    raise kota_core.ToolError(
        "addition: an object merges into an object, text joins text, and anything joins a list. "
        f"The stored value is {encode(value):.200}. To replace it, call memory_set."
    )


def _both_collections(old: Any, new: Any) -> bool:
    return isinstance(old, dict | list) and type(old) is type(new)
