"""The filters in use, as `filter-config.json` sets them up. Each that denies is a rule."""

import logging
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from kota_core._api.access import Rule
from kota_core._api.entries import Entry, Tool
from kota_core._api.filters import FilterContext, ToolFilter
from kota_core._api.hookspecs import FILTERS
from kota_core._base.errors import ConfigError, did_you_mean
from kota_core._base.json import JSON
from kota_core._config.files import JsonFile
from kota_core._dispatch.registry import Registry

log = logging.getLogger("kota")

_BLOCKLIST = "blocklist"
_LIST_CHANGED = "notifications/tools/list_changed"


class FilterSet:
    def __init__(self, path: Path, registry: Registry, warn: Callable[[str], None]) -> None:
        self.path = path
        self.hiding: list[ToolFilter] = []
        self.denying: dict[Rule, ToolFilter] = {}
        self.rules: list[Rule] = []
        self._file = JsonFile(path)
        self._registry = registry
        self._warn = warn
        self._config: JSON = {}
        self._installed: list[ToolFilter] = []
        self._unenforced = False

    def place_of(self, each: ToolFilter) -> tuple[str, str]:
        """The source and the name under which `kota why` gives it."""
        keys = [key for key in each.enforces if key in self._config]
        return (self.path.name, ", ".join(keys)) if keys else ("filter", each.name)

    def vetted(self, server: str, instructions: str) -> str:
        for guard in self.denying.values() if instructions else ():
            try:
                if guard.passes_on(server, instructions) is not True:
                    return ""
            except Exception:
                log.exception("The filter %s failed, so it denies everything", guard.name)
                return ""
        return instructions

    def start(self) -> None:
        self._adopt(self._file.read())
        if self._unenforced:
            raise ConfigError(self._unenforced_message())

    def reload(self) -> None:
        previous = self._config
        try:
            self._adopt(self._file.read(live=True))
        except ConfigError:
            self._adopt(previous)
            raise
        if self._unenforced:
            log.error("%s Until then, every tool is denied.", self._unenforced_message())
        self._registry.notify(_LIST_CHANGED)

    def follow_plugins(self) -> None:
        """Follow a change of plugins. A filter that came late and refuses the config is left out."""
        previous, self._installed = self._installed, []
        for candidate in sorted(self._registry.collect(FILTERS), key=lambda candidate: candidate.order):
            try:
                if self._config and candidate not in previous:
                    self._configure(candidate, self._config)
            except ConfigError as error:
                log.warning("%s The filter %s is not in use.", error, candidate.name)
            else:
                self._installed.append(candidate)
        self._sort()
        if previous != self._installed:
            self._registry.notify(_LIST_CHANGED)

    def _adopt(self, config: JSON) -> None:
        switches = config.get("filters", {})
        if not isinstance(switches, dict) or not all(isinstance(on, bool) for on in switches.values()):
            raise ConfigError(f'{self._file.path}: filters: expected true or false by name, like {{"name": false}}.')
        claimed = {"filters", _BLOCKLIST, *(key for installed in self._installed for key in installed.enforces)}
        for key in config.keys() - claimed:
            if hint := did_you_mean(key.lower(), [_BLOCKLIST]):
                raise ConfigError(f"{self._file.path}: {key}: unknown key.{hint}")
            if key != "$schema":
                self._warn(f"{self._file.path}: {key}: no enabled filter reads it.{did_you_mean(key, claimed)}")
        names = [installed.name for installed in self._installed]
        for name in switches.keys() - set(names):
            self._warn(f"{self._file.path}: filters.{name}: no such filter.{did_you_mean(name, names)}")
        for installed in self._installed:
            self._configure(installed, config)
        self._config = config
        self._sort()

    def _configure(self, target: ToolFilter, config: JSON) -> None:
        try:
            target.configure(config)
        except Exception as error:
            raise ConfigError(f"{self._file.path}: {error}") from error

    def _sort(self) -> None:
        active = [each for each in self._installed if self._config.get("filters", {}).get(each.name, True)]
        self.denying = {
            Rule(
                *self.place_of(each), "deny", partial(_denied_by, each), says=each.says or f"denied by {each.name}"
            ): each
            for each in active
            if each.denies
        }
        self.hiding = [each for each in active if not each.denies]
        enforced = any(each.denies and _BLOCKLIST in each.enforces for each in self._installed)
        self._unenforced = bool(self._config.get(_BLOCKLIST)) and not enforced
        unenforced = Rule(self.path.name, _BLOCKLIST, "deny", says="denied, since no plugin enforces the blocklist")
        self.rules = [*self.denying, *[unenforced] * self._unenforced]

    def _unenforced_message(self) -> str:
        return (
            f"{self._file.path}: {_BLOCKLIST}: no installed plugin enforces it. "
            "Install or unlock one that does, as the extra gateway has, or remove the key."
        )


def _denied_by(guard: ToolFilter, entries: Mapping[str, Entry], context: FilterContext) -> Iterable[str]:
    """`entries` are all of one kind."""
    if not isinstance(next(iter(entries.values()), None), Tool):
        return [name for name, entry in entries.items() if guard.permits(entry) is not True]
    given: dict[str, Any] = dict(entries)
    kept = guard.apply(given, context)
    if kept is given and len(given) == len(entries):
        return ()
    if not isinstance(kept, Mapping):
        raise TypeError(f"The filter {guard.name} denies, so it must return its tools without awaiting.")
    return [name for name in entries if name not in kept]
