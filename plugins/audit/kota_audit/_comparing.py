"""Comparing a result with the one that was recorded."""

import difflib
import json
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

IGNORED = "(ignored)"


def comparable(result: Any, fields: Sequence[str], texts: Sequence[re.Pattern[str]], path: str = "") -> Any:
    """With `IGNORED` for what varies. A field is named by a glob of its key, or of the end of its dotted path."""
    if isinstance(result, str):
        for pattern in texts:
            result = pattern.sub(IGNORED, result)
        return result
    if isinstance(result, list):
        return [comparable(each, fields, texts, path) for each in result]
    if not isinstance(result, dict):
        return result
    own = {
        key: value for key, value in result.items() if path or (key != "_meta" and (key, value) != ("isError", False))
    }
    return {
        key: IGNORED
        if any(fnmatchcase(f"{path}.{key}", f"*.{glob}") for glob in fields)
        else comparable(value, fields, texts, f"{path}.{key}")
        for key, value in own.items()
    }


def difference(recorded: Any, now: Any) -> list[str]:
    """Empty if they are the same."""
    return list(difflib.unified_diff(_lines(recorded), _lines(now), "recorded", "now", lineterm="", n=2))


def _lines(value: Any) -> list[str]:
    """A text's own lines stand apart, so that one changed word does not show as a changed page."""
    text = json.dumps(value, indent=2, sort_keys=True, ensure_ascii=False)
    return re.sub(r"\\.", lambda found: "\\n\n" if found[0] == "\\n" else found[0], text).split("\n")
