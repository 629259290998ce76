"""OpenAPI's ways of writing a value into a path, a query, a header or a cookie."""

import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

from kota_core import JSON, encode_json

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}


def as_text(value: Any) -> str:
    if type(value) is float and value.is_integer() and abs(value) < 2**53:  # some models write 5.0 for an id
        value = int(value)
    return value if isinstance(value, str) else encode_json(value).decode()


def escaped(value: Any) -> str:
    return quote(as_text(value), safe="")


def escaping(how: JSON) -> Callable[[Any], str]:
    """Even where reserved characters may stay, those that would end the value or begin another are escaped."""
    if not (how.get("reserved") or how.get("shape")):
        return escaped
    safe = "%/:@!$'()*," + ("=+&" if how.get("in") == "path" else "?")
    return lambda value: quote(re.sub("%(?![0-9A-Fa-f]{2})", "%25", as_text(value)), safe=safe)


def joined(name: str, value: Any, how: JSON, escape: Callable[[Any], str]) -> str:
    """For a path or a header."""
    style, explode = how["style"], how["explode"]
    if isinstance(value, dict) and explode:
        words = [f"{escape(key)}={escape(item)}" for key, item in value.items()]
    else:
        words = [escape(item) for item in _items(value)]
        if style == "matrix":
            words = [f"{escape(name)}={word}" for word in (words if explode else [",".join(words)])]
    mark = {"label": ".", "matrix": ";"}.get(style, "")
    return mark + (mark if mark and explode else _delimiter(style, escape)).join(words)


def pairs(name: str, value: Any, how: JSON, escape: Callable[[Any], str] = escaped) -> list[tuple[str, str]]:
    """For a query, a cookie or a form. The names are not yet escaped."""
    if how["style"] == "deepObject":
        return [(key, escape(item)) for key, item in _bracketed(name, value)]
    if how["explode"] and isinstance(value, dict):
        spread = [(key, each) for key, item in value.items() for each in (item if isinstance(item, list) else [item])]
        return [(key, escape(item)) for key, item in spread if item is not None]
    if how["explode"]:
        return [(name, escape(item)) for item in _items(value)]
    return [(name, _delimiter(how["style"], escape).join(map(escape, _items(value))))]


def _delimiter(style: str, escape: Callable[[Any], str]) -> str:
    return escape(_DELIMITERS[style]) if style in _DELIMITERS else ","


def _items(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [each for pair in value.items() for each in pair]
    return value if isinstance(value, list) else [value]


def _bracketed(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bracketed(f"{name}[{key}]", item)
    elif value is not None:
        yield name, value
