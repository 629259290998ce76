"""The filters in use, as `filter-config.json` sets them up, and what they permit."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

from kota_core._base.errors import ConfigError, did_you_mean
from kota_core._base.json import JSON
from kota_core._config.files import JsonFile
from kota_core._model.call import Call
from kota_core._model.callers import Caller, Endpoint
from kota_core._model.contributions import Contributions
from kota_core._model.entries import Entry, Kind, Tool
from kota_core._model.filters import FilterContext, ToolFilter, Tools
from kota_core._model.hookspecs import FILTERS
from kota_core._runtime.catalog import LIST_CHANGED, Catalog
from kota_core._runtime.clients import Clients
from kota_core._runtime.registry import Registry
from kota_core._runtime.switches import Switches

log = logging.getLogger("kota")

_BLOCKLIST = "blocklist"
_LIST_CHANGED = "notifications/tools/list_changed"


class FilterSet:
    def __init__(self, path: Path, registry: Registry, clients: Clients, warn: Callable[[str], None]) -> None:
        self.path = path
        self.hiding: list[ToolFilter] = []
        self.denying: list[ToolFilter] = []
        self.switches = Switches(registry, warn, {}, lambda _: ())
        self.on_switch: list[Callable[[], None]] = []
        self.on_miss: list[Callable[[Call, Exception], Awaitable[object]]] = []
        self.reserved: set[str] = set()
        """The bundles that no user gets."""
        self.has_every_plugin = True
        """If not, a key that nothing reads may be a skipped plugin's."""
        self._file = JsonFile(path)
        self._registry = registry
        self._clients = clients
        self._warn = warn
        self._config: JSON = {}
        self._installed: list[ToolFilter] = []
        self._unenforced = False
        self._last_context = FilterContext()

    def permits(self, entry: Entry, caller: Caller) -> bool:
        return self.why_not(entry, caller) is None

    def why_not(self, entry: Entry, caller: Caller) -> str | None:
        if caller.permits is not None and not caller.permits(entry):
            return "It is outside the caller's scope."
        if caller.user is not None and self._is_reserved(entry):
            return "It is kept for the owner."
        if (endpoint := caller.endpoint) and (entry.folders or narrows(endpoint)) and not endpoint.reaches(entry):
            return "It is not on offer at this endpoint."
        for off in self.switches.at(endpoint):
            if off.has(entry):
                return "It is disabled."
        if not isinstance(entry, Tool):
            holding = (guard for guard in self.denying if not _passes(guard, guard.permits, entry))
            return next((f"It is held back by the filter {guard.name}." for guard in holding), None)
        if self.denying:
            if (context := self._last_context).caller is not caller:
                context = self._last_context = FilterContext(caller=caller)
            tools = {entry.name: entry}
            for guard in self.denying:
                if entry.name not in deny(guard, tools, context):
                    return f"It is held back by the filter {guard.name}."
        return self._unenforced_message() if self._unenforced else None

    def vetted(self, server: str, instructions: str) -> str:
        is_passed = instructions and all(_passes(each, each.passes_on, server, instructions) for each in self.denying)
        return instructions if is_passed else ""

    def is_in_scope(self, entry: Entry, caller: Caller) -> bool:
        is_kept_from_it = caller.user is not None and self._is_reserved(entry)
        return not is_kept_from_it and (caller.permits is None or caller.permits(entry))

    def permits_any(self, plugin: Contributions, caller: Caller) -> bool:
        return any(self.permits(entry, caller) for entry in plugin.offered_entries)

    def permitted_tools(self, caller: Caller) -> Tools:
        tools = self.in_scope(self.switched_on(self.on_offer(caller), caller), caller)
        for guard in self.denying:
            tools = deny(guard, tools, FilterContext(caller=caller))
        return tools

    def listed(self, kind: Kind, caller: Caller) -> dict[str, Entry]:
        entries = self._catalog_of(caller).entries[kind]
        return {name: entry for name, entry in entries.items() if entry.listed and self.permits(entry, caller)}

    def on_offer(self, caller: Caller) -> Tools:
        """The catalog's tools, less those that the caller's endpoint leaves out."""
        catalog, endpoint = self._catalog_of(caller), caller.endpoint
        if endpoint is None or not (catalog.has_folders or narrows(endpoint)):
            return catalog.tools
        return {name: tool for name, tool in catalog.tools.items() if endpoint.reaches(tool)}

    def switched_on(self, tools: Tools, caller: Caller) -> Tools:
        for off in self.switches.at(caller.endpoint):
            tools = {name: tool for name, tool in tools.items() if not off.has(tool)}
        return tools

    def offers_bundle(self, key: str, caller: Caller) -> bool:
        if caller.user is not None and key in self.reserved:
            return False
        is_reached = caller.endpoint is None or caller.endpoint.reaches_bundle(key)
        return is_reached and not any(off.has_bundle(key) for off in self.switches.at(caller.endpoint))

    def switch(self, switches: Switches) -> None:
        self.switches = switches
        for listener in self.on_switch:
            listener()
        for method in sorted(set(LIST_CHANGED.values())):
            self._clients.notify(method)

    def in_scope(self, tools: Tools, caller: Caller) -> Tools:
        if self._unenforced:
            return {}
        if caller.user is not None:
            tools = {name: tool for name, tool in tools.items() if not self._is_reserved(tool)}
        if (permits := caller.permits) is None:
            return tools
        return {name: tool for name, tool in tools.items() if permits(tool)}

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
        self._clients.notify(_LIST_CHANGED)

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
            self._clients.notify(_LIST_CHANGED)

    def _is_reserved(self, entry: Entry) -> bool:
        return not entry.for_users or (entry.source in self.reserved and entry.original_name is None)

    def _catalog_of(self, caller: Caller) -> Catalog:
        return self._registry.catalog if caller.user is None else self._registry.catalog_of(caller.user)

    def _adopt(self, config: JSON) -> None:
        switches = config.get("filters", {})
        if not isinstance(switches, dict) or not all(isinstance(on, bool) for on in switches.values()):
            raise ConfigError(f'{self._file.path}: filters: expected true or false by name, like {{"name": false}}.')
        claimed = {"filters", _BLOCKLIST, *(key for installed in self._installed for key in installed.enforces)}
        for key in config.keys() - claimed:
            if hint := did_you_mean(key.lower(), [_BLOCKLIST]):
                raise ConfigError(f"{self._file.path}: {key}: unknown key.{hint}")
            if key != "$schema" and self.has_every_plugin:
                self._warn(f"{self._file.path}: {key}: no enabled filter reads it.{did_you_mean(key, claimed)}")
        names = [installed.name for installed in self._installed]
        for name in switches.keys() - set(names) if self.has_every_plugin else ():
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
        self.denying = [each for each in active if each.denies]
        self.hiding = [each for each in active if not each.denies]
        enforced = any(each.denies and _BLOCKLIST in each.enforces for each in self._installed)
        self._unenforced = bool(self._config.get(_BLOCKLIST)) and not enforced

    def _unenforced_message(self) -> str:
        return (
            f"{self._file.path}: {_BLOCKLIST}: no installed plugin enforces it. "
            "Install the security filter, which is in the standard extra, or remove the key."
        )


def narrows(endpoint: Endpoint) -> bool:
    return bool(endpoint.server or endpoint.bundles or endpoint.without)


def _passes(guard: ToolFilter, judge: Callable[..., bool], *subject: object) -> bool:
    try:
        return judge(*subject) is True
    except Exception:
        log.exception("The filter %s failed, so it denies everything", guard.name)
        return False


def deny(guard: ToolFilter, tools: Tools, context: FilterContext) -> Tools:
    try:
        kept = guard.apply(tools, context)
    except Exception:
        log.exception("The filter %s failed, so it denies everything", guard.name)
        return {}
    if type(kept) is dict or isinstance(kept, Mapping):
        return kept
    log.error("The filter %s denies, so it must return its tools without awaiting. It denies everything.", guard.name)
    return {}
