"""Where the active contexts and the disabled bundles are kept."""

import contextlib
import copy
import logging
import re
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

from kota_core._base.errors import ConfigError
from kota_core._base.json import JSON, encode_json
from kota_core._base.slips import is_slip
from kota_core._config.files import JsonFile, RepairableJsonFile, TextFile, _replace

log = logging.getLogger("kota")

LIST_KEYS = ("active_contexts", "disabled_bundles")
SWITCH_KEYS = ("disabled_servers", "disabled_tools")
"""These are written only while they hold something."""
_NAME = re.compile(r"[\w*?!/.-]+")


class ContextStore(Protocol):
    """Holds the document of `context.json`. A guard may provide one as a service, to keep it elsewhere.

    The methods may block. After a change from outside, the provider calls `gateway.bundles.refresh()`.
    """

    location: str

    def read(self) -> JSON | None:
        """The document, or None when there is none yet."""

    def update(self, change: Callable[[JSON], object]) -> JSON:
        """Let `change` edit the latest document in place, store it atomically, and return it."""


class ContextFile:
    """`context.json` in the home. A copy beside it keeps what was last good, for a start at which it is broken."""

    def __init__(self, path: Path) -> None:
        self.location = str(path)
        self._file = RepairableJsonFile(path)
        self._copy = path.with_name(f".{path.name}.last-good")
        self._last_good: JSON | None = None

    @property
    def last_good(self) -> JSON:
        """Where no state is known to have been good, each server and tool that the broken text seems to disable."""
        if self._last_good is not None:
            return self._last_good
        with contextlib.suppress(ConfigError):
            if kept := self._check(JsonFile(self._copy).read()):
                return kept
        with contextlib.suppress(ConfigError):
            return _salvaged(TextFile(self._file.path, errors="replace").read_text() or "")
        return {}

    def read(self) -> JSON | None:
        document = self._check(self._file.read(live=self._last_good is not None or self._copy.exists()))
        self._keep(document)
        return document if self._file.path.exists() else None

    def update(self, change: Callable[[JSON], object]) -> JSON:
        try:
            self._check(self._file.read())
        except ConfigError:
            if backup := self._file.replace_if_broken(self._check, self.last_good):
                log.warning("%s was broken. Its text is kept in %s.", self.location, backup)

        def edit(document: JSON) -> None:
            if not document and self._file.path.exists() and not (self._file.read_text() or "").strip():
                document.update(copy.deepcopy(self.last_good))  # a crash has left it empty
            change(self._check(document))

        self._keep(document := self._file.update(edit))
        return document

    def _keep(self, document: JSON) -> None:
        self._last_good = document
        with contextlib.suppress(OSError):  # a read-only home
            if not any(map(document.get, (*SWITCH_KEYS, "presets"))):
                self._copy.unlink(missing_ok=True)
            elif not self._copy.exists() or self._copy.read_bytes() != encode_json(document):
                _replace(self._copy, encode_json(document))

    def _check(self, document: JSON) -> JSON:
        _check_lists(document, f"{self.location}: ")
        presets = document.get("presets") or {}
        if not isinstance(presets, dict) or not all(isinstance(preset, dict) for preset in presets.values()):
            raise ConfigError(f"{self.location}: presets: expected an object with an object for each name.")
        for name, preset in presets.items():
            _check_lists(preset, f"{self.location}: presets.{name}.")
        return document


def _check_lists(document: JSON, place: str) -> None:
    """It also moves the items of a misspelled list that disables to where they were meant to be."""
    keys = (*LIST_KEYS, *SWITCH_KEYS)
    slips = {typed: key for typed in document.keys() - keys for key in keys[1:] if is_slip(typed, key)}
    for key in (*keys, *slips):
        items = document.get(key)
        if items is not None and not (isinstance(items, list) and all(isinstance(item, str) for item in items)):
            raise ConfigError(f'{place}{key}: expected a list of strings. Write it like ["one", "two"].')
    for typed, key in slips.items():
        document[key] = [*(document.get(key) or ()), *(document.pop(typed) or ())]


def _salvaged(text: str) -> JSON:
    """A list ends at its bracket, or at the next key."""
    lists = {key: re.findall(rf"{key}\W?\s*:?((?:(?![\"']\w+[\"']\s*:)[^\]}}])*)", text) for key in SWITCH_KEYS}
    return {key: names for key, found in lists.items() if (names := _NAME.findall(" ".join(found)))}


def stamp(document: JSON) -> None:
    """Complete a changed document."""
    for key in LIST_KEYS:
        document[key] = document.get(key) or []
    for key in SWITCH_KEYS:
        if not document.get(key):
            document.pop(key, None)
    document["updated"] = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
