"""A call's arguments as the engine may read them. What it would misread becomes a value that is an error to touch."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from kota_core import JSON
from kota_rules._syntax import KeyPath

UNREADABLE = object()
MOST_VALUES = 100_000
# The engine ends a text at a NUL, and cannot take half a surrogate pair.
_MISREAD = re.compile("[\0\ud800-\udfff]")
_KINDS = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


def fields_in_body(given: JSON) -> Collection[str]:
    """A REST tool may take its fields one by one, or all together as `body`."""
    return body if isinstance(body := given.get("body"), dict) else ()


class Arguments:
    def __init__(self, given: JSON, names: Collection[str], *, whole: bool) -> None:
        self.values = self.characters = 0
        self.plain: Any = (
            self._plain(given) if whole else {name: self._plain(given[name]) for name in given.keys() & names}
        )
        # A server in Go takes `Force` for `force`.
        folded = {name.casefold(): name for name in names} if given.keys() - names else {}
        for key in given if folded and self.plain is not UNREADABLE else ():
            if key not in names and (meant := folded.get(key.casefold())):
                self.plain[meant] = UNREADABLE
        for name in fields_in_body(given) if self.plain is not UNREADABLE else ():
            if name in names and name not in given:
                self.plain[name] = UNREADABLE

    def _plain(self, value: Any) -> Any:
        self.values += 1
        if isinstance(value, str):
            self.characters += len(value)
            return UNREADABLE if ("\0" in value if value.isascii() else _MISREAD.search(value)) else value
        if isinstance(value, dict | list) and self.values + len(value) > MOST_VALUES:
            return UNREADABLE
        if isinstance(value, dict):
            if any(map(_MISREAD.search, value)) or len({key.casefold() for key in value}) < len(value):
                return UNREADABLE
            return {key: self._plain(each) for key, each in value.items()}
        if isinstance(value, list):
            members = [self._plain(each) for each in value]
            return UNREADABLE if any(each is UNREADABLE for each in members) else members
        return value

    def of_other_types(self, compared: Mapping[KeyPath, set[str]]) -> list[KeyPath]:
        """In CEL, `["main"] == "main"` is false. A server may well take the one for the other."""
        found = []
        for path, kinds in compared.items():
            value = self.plain
            for depth, key in enumerate(path, 1):
                if isinstance(value, dict) and key not in value and key.casefold() in map(str.casefold, value):
                    found.append(path[:depth])
                value = value.get(key, UNREADABLE) if isinstance(value, dict) else UNREADABLE
            if value is not UNREADABLE and kinds != {"null"} and _KINDS.get(type(value), "null") not in kinds:
                found.append(path)
        return found

    def without(self, paths: list[KeyPath]) -> Any:
        plain = self.plain
        for path in paths:
            plain = _spoiled(plain, path)
        return plain


def _spoiled(value: Any, path: KeyPath) -> Any:
    return (
        {**value, path[0]: _spoiled(value.get(path[0]), path[1:])} if path and isinstance(value, dict) else UNREADABLE
    )
