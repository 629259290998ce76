"""A script's values as JSON. This is bounded, since `x = [x, x]` in a loop makes a small one that unfolds."""

import base64
import datetime
import math
import sys
from typing import Any

from kota_core import JSON

_MOST_ITEMS, _MOST_LEVELS, _MOST_CHARACTERS = 100_000, 100, 16 << 20
_BYTES_PER_ITEM = 32
_LARGEST_INTEGER = 10**4000  # Python writes no more digits
_NEEDED_IN_BLOCK = {"image": ("data", "mimeType"), "audio": ("data", "mimeType"), "resource_link": ("uri", "name")}


class TooLarge(ValueError):
    pass


class Converter:
    def __init__(self, *, lifts_content: bool = False) -> None:
        self.blocks: list[JSON] = []
        """The images and other content that were taken out of the value."""
        self._lifts_content = lifts_content
        self._items = self._characters = self._text_bytes = 0

    @property
    def size(self) -> int:
        """About the bytes that the values so far take."""
        return self._text_bytes + _BYTES_PER_ITEM * self._items

    def plain(self, value: Any, level: int = 0) -> Any:
        if isinstance(value, dict | list | tuple | set | frozenset):
            self._items += len(value)
            if self._items > _MOST_ITEMS or level > _MOST_LEVELS:
                raise TooLarge(f"has more than {_MOST_ITEMS:,} items or {_MOST_LEVELS} levels")
            if not isinstance(value, dict):
                return [self.plain(item, level + 1) for item in value]
            fields = {str(self.plain(key, level + 1)): self.plain(item, level + 1) for key, item in value.items()}
            return self._lifted(fields) if self._lifts_content else fields
        if value is None or isinstance(value, float):
            return value if value is None or math.isfinite(value) else None
        if isinstance(value, int):
            self._text_bytes += value.bit_length() // 8
            self._spend(value.bit_length() // 3 if abs(value) < _LARGEST_INTEGER else _MOST_CHARACTERS + 1)
            return value
        self._spend(len(text := _text(value)))
        self._text_bytes += sys.getsizeof(text)
        return text

    def _spend(self, characters: int) -> None:
        self._characters += characters
        if self._characters > _MOST_CHARACTERS:
            raise TooLarge(f"has more than {_MOST_CHARACTERS >> 20} Mi characters")

    def _lifted(self, fields: JSON) -> JSON | str:
        if not _is_content(fields):
            return fields
        self.blocks.append(fields)
        return f"[{fields['type']} {len(self.blocks)}]"


def _is_content(fields: JSON) -> bool:
    if (kind := fields.get("type")) == "resource" and isinstance(inner := fields.get("resource"), dict):
        return isinstance(inner.get("uri"), str) and isinstance(inner.get("text", inner.get("blob")), str)
    needed = _NEEDED_IN_BLOCK.get(kind) if isinstance(kind, str) else None
    return needed is not None and all(isinstance(fields.get(key), str) for key in needed)


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    # Only a value that holds no others is safe to write out.
    is_flat = type(value).__module__.partition(".")[0] in ("datetime", "decimal", "pathlib", "uuid")
    return str(value) if is_flat else f"<{getattr(value, 'name', type(value).__name__)}>"
