"""Finding the arguments' values in an error, which may quote them in part, escaped, or in another case."""

import json
import re
from collections.abc import Iterator
from typing import Any

from kota_audit._shapes import Span
from kota_core import JSON

_ESCAPE_OR_WORD = re.compile(r"\\[nrt]|%[0-9A-F]{2}|([^\W_]+)")
# A shorter word counts only as a whole value, and a longer one also as a part of a word.
_SHORTEST_WORD, _SHORTEST_PART = 3, 8
_LONGEST_WHOLE = 200
# A pattern holds up every thread for as long as it searches.
_LONGEST_SEARCHED = 500_000


def quotes_in(error: str, arguments: JSON) -> Iterator[Span]:
    values = set(_values_in(arguments))
    values |= {json.dumps(value)[1:-1] for value in values if not value.isascii()}
    for value in values:
        if 0 < len(value) <= _LONGEST_WHOLE and value in error:
            yield from (found.span() for found in re.finditer(_alone(value), error))
    given, verdicts = "\n".join(values).casefold(), dict[str, bool]()
    for found in _ESCAPE_OR_WORD.finditer(error):
        if len(word := (found[1] or "").casefold()) >= _SHORTEST_WORD:
            if word not in verdicts:
                counts_as_part = len(word) >= _SHORTEST_PART or len(given) > _LONGEST_SEARCHED
                verdicts[word] = word in given and (counts_as_part or bool(re.search(_alone(word), given)))
            if verdicts[word]:
                yield found.span()


def _alone(text: str) -> str:
    """The text comes first in the pattern, which makes the search quick."""
    return rf"{re.escape(text)}(?![^\W_])(?<![^\W_](?s:.){{{len(text)}}})"


def _values_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values_in(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
