"""What is pinned of a server: each tool, each prompt, and its instructions."""

import hashlib
import json
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from kota_core import Entry

Key: TypeAlias = tuple[str, str]
"""A kind, and the server's own name for it."""


class Pin(NamedTuple):
    server: str
    key: Key
    name: str
    """What a person is shown, and approves it by."""
    names: tuple[str, ...]
    content: object
    """All that a model reads or a client acts on."""

    @property
    def text(self) -> str:
        """Escaped, so that invisible characters show."""
        return json.dumps(self.content, indent=1, sort_keys=True)


def digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def is_pinnable(entry: Entry) -> bool:
    return bool(entry.original_name) and entry.kind in ("tool", "prompt")


def pin_of(entry: Entry) -> Pin:
    content = {key: value for key, value in entry.definition.items() if key not in ("name", "_meta", "icons")}
    name = entry.name if entry.kind == "tool" else f"the prompt {entry.name}"
    return Pin(entry.source, (entry.kind, entry.original_name or ""), name, entry.names, content)


def pin_of_instructions(server: str, instructions: str) -> Pin:
    """By lines, so that a difference can be read."""
    return Pin(server, ("instructions", ""), f"the instructions of {server}", (), instructions.split("\n"))


def pins_of(entries: Iterable[Entry]) -> list[Pin]:
    upstream = [entry for entry in entries if entry.original_name]
    said = {entry.source: entry.source_instructions for entry in upstream if entry.source_instructions}
    return [*map(pin_of, filter(is_pinnable, upstream)), *(pin_of_instructions(*each) for each in said.items())]
