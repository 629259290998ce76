"""Where the active contexts and the disabled bundles are kept."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

from kota_core._base.errors import ConfigError
from kota_core._base.json import JSON
from kota_core._config.files import RepairableJsonFile

log = logging.getLogger("kota")

LIST_KEYS = ("active_contexts", "disabled_bundles")
SWITCH_KEYS = ("disabled_servers", "disabled_tools")
"""These are written only while they hold something."""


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
    """`context.json` in the home."""

    def __init__(self, path: Path) -> None:
        self.location = str(path)
        self._file = RepairableJsonFile(path)
        self._last_good: JSON | None = None

    def read(self) -> JSON | None:
        document = self._check(self._file.read(live=self._last_good is not None))
        self._last_good = document
        return document if self._file.path.exists() else None

    def update(self, change: Callable[[JSON], object]) -> JSON:
        try:
            self._check(self._file.read())
        except ConfigError:
            if backup := self._file.replace_if_broken(self._check, self._last_good or {}):
                log.warning("%s was broken. Its text is kept in %s.", self.location, backup)
        self._last_good = self._file.update(lambda document: change(self._check(document)))
        return self._last_good

    def _check(self, document: JSON) -> JSON:
        _check_lists(document, f"{self.location}: ")
        presets = document.get("presets") or {}
        if not isinstance(presets, dict) or not all(isinstance(preset, dict) for preset in presets.values()):
            raise ConfigError(f"{self.location}: presets: expected an object with an object for each name.")
        for name, preset in presets.items():
            _check_lists(preset, f"{self.location}: presets.{name}.")
        return document


def _check_lists(document: JSON, place: str) -> None:
    for key in (*LIST_KEYS, *SWITCH_KEYS):
        items = document.get(key)
        if items is not None and not (isinstance(items, list) and all(isinstance(item, str) for item in items)):
            raise ConfigError(f'{place}{key}: expected a list of strings. Write it like ["one", "two"].')


def stamp(document: JSON) -> None:
    """Complete a changed document."""
    for key in LIST_KEYS:
        document[key] = document.get(key) or []
    for key in SWITCH_KEYS:
        if not document.get(key):
            document.pop(key, None)
    document["updated"] = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
