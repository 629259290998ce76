"""Bounds on a tool's arguments that hold whatever its schema says, and are checked before anything costly is."""

import re
from typing import Any

from kota_core._base.errors import Refusal
from kota_core._base.json import JSON

# An item costs about as much to check as this many characters do to store.
_CHARACTERS_PER_ITEM = 200
_HALF_PAIR = re.compile("[\ud800-\udfff]")


class Sizes:
    """Measures one call's arguments. A parameter's own `maxLength` or `maxItems` takes the place of that one bound."""

    def __init__(self, most_characters: int) -> None:
        self.items = 0
        self._most_characters = most_characters
        self._most_items = most_characters // _CHARACTERS_PER_ITEM

    def admit(self, arguments: JSON, properties: JSON) -> JSON:
        """The arguments, with U+FFFD for each half of a surrogate pair, which nothing could store or send on."""
        admitted = {}
        for name, value in arguments.items():
            self._name, self._characters, schema = name[:80], 0, properties.get(name, {})
            self._has_own_length = "maxLength" in schema and type(value) is str
            self._has_own_count = "maxItems" in schema and isinstance(value, list)
            before = self.items
            admitted[self._text(name)] = self._walk(value)
            if self._has_own_count:  # its items do not count against the next argument
                self._most_items += self.items - before
        return admitted

    def _walk(self, value: Any) -> Any:
        if type(value) is str:
            return self._text(value)
        if not isinstance(value, list | dict):
            return value
        self.items += len(value)
        if self.items > self._most_items and not self._has_own_count:
            self._refuse(f"{self._most_characters // _CHARACTERS_PER_ITEM:,} items")
        if isinstance(value, list):
            return [self._walk(item) for item in value]
        return {self._walk(key): self._walk(item) for key, item in value.items()}

    def _text(self, text: str) -> str:
        self._characters += len(text)
        if self._characters > self._most_characters and not self._has_own_length:
            self._refuse(f"{self._most_characters:,} characters")
        return text if text.isascii() else _HALF_PAIR.sub("\ufffd", text)

    def _refuse(self, limit: str) -> None:
        advice = "Send less at a time. max_argument_characters in kota.toml sets the limit."
        raise Refusal(f"{self._name}: has more than {limit}. {advice}")
