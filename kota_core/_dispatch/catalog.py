"""An immutable snapshot of everything that clients can reach."""

from collections.abc import Callable, Iterable
from typing import cast

from kota_core._api.entries import Entry, Kind, Tool

LIST_CHANGED: dict[Kind, str] = {
    "tool": "notifications/tools/list_changed",
    "prompt": "notifications/prompts/list_changed",
    "resource": "notifications/resources/list_changed",
    "template": "notifications/resources/list_changed",
}


class Catalog:
    """Entries by kind and name. Of two with one name, the first wins."""

    def __init__(self, entries: Iterable[Entry], warn: Callable[[str], None]) -> None:
        self.entries: dict[Kind, dict[str, Entry]] = {kind: {} for kind in LIST_CHANGED}
        for entry in entries:
            first = self.entries[entry.kind].setdefault(entry.name, entry)
            if first is not entry:
                warn(
                    f"{first.source} and {entry.source} both have a {entry.kind} named {entry.name}; "
                    f"that of {first.source} is used. Give the other a prefix, or disable one."
                )
        self.reachable = {
            kind: {alias: entry for entry in named.values() for alias in entry.aliases} | named
            for kind, named in self.entries.items()
        }
        self.tools = cast(dict[str, Tool], self.entries["tool"])


def list_changes(before: Iterable[Entry], after: Iterable[Entry]) -> list[str]:
    """The notifications that are due when `after` replaces `before`."""
    old, new = ({(e.kind, e.name): e.definition for e in entries if e.listed} for entries in (before, after))
    return sorted({LIST_CHANGED[key[0]] for key in old.keys() | new.keys() if old.get(key) != new.get(key)})
