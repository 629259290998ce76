"""Reading what was stored about a sign-in."""

import json
from typing import Any, TypeVar

T = TypeVar("T", list[Any], dict[str, Any])


def parsed(stored: str | None, empty: T) -> T:
    """A damaged record counts as none, so that signing in or out mends it."""
    try:
        value = json.loads(stored or "null")
    except ValueError:
        return empty
    return value if isinstance(value, type(empty)) else empty
