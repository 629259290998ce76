"""Bounds on a tool's arguments that hold whatever its schema says, and are checked before anything costly is."""

import re
from typing import Any

from kota_core._base.errors import ToolError
from kota_core._base.json import JSON

# An item costs about as much to check as this many characters do to store.
_CHARACTERS_PER_ITEM = 200
_HALF_PAIR = re.compile("[\ud800-\udfff]")


class Sizes:
    """Measures one call's arguments. A parameter that states its own `maxLength` or `maxItems` is left to that."""

    def __init__(self, most_characters: int) -> None:
        self.items = 0
        self._most_characters = most_characters

    def admit(self, arguments: JSON, properties: JSON) -> JSON:
        """The arguments, with U+FFFD for each half of a surrogate pair, which nothing could store or send on."""
        admitted = {}
        for name, value in arguments.items():
            self._name, self._characters, schema = name[:80], 0, properties.get(name, {})
            self._is_bounded = "maxLength" in schema or "maxItems" in schema
            admitted[self._text(name)] = self._walk(value)
        return admitted

    def _walk(self, value: Any) -> Any:
        if type(value) is str:
            return self._text(value)
        if type(value) is not list and type(value) is not dict:
            return value
        self.items += len(value)
        if self.items > (most := self._most_characters // _CHARACTERS_PER_ITEM):
            self._refuse(f"{most:,} items")
        if isinstance(value, list):
            return [self._walk(item) for item in value]
        return {self._walk(key): self._walk(item) for key, item in value.items()}

    def _text(self, text: str) -> str:
        self._characters += len(text)
        if self._characters > self._most_characters:
            self._refuse(f"{self._most_characters:,} characters")
        return text if text.isascii() else _HALF_PAIR.sub("\ufffd", text)

    def _refuse(self, limit: str) -> None:
        if not self._is_bounded:
            advice = "Send less at a time. max_argument_characters in kota.toml sets the limit."
            raise ToolError(f"{self._name}: has more than {limit}. {advice}")
