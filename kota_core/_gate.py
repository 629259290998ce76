"""The gate: which tools a caller may use, and which of those a list shows."""

import inspect
import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Literal, TypeAlias

from attrs import Factory, define, field, frozen

from kota_core._config.files import JsonFile
from kota_core._entries import OWNER, Caller, Entry, Tool
from kota_core._errors import INVALID_PARAMS, ConfigError, KotaError, ProtocolError, did_you_mean
from kota_core._json import JSON

if TYPE_CHECKING:
    from kota_core._gateway import Gateway

log = logging.getLogger("kota")

Tools: TypeAlias = Mapping[str, Tool]
View: TypeAlias = Callable[[Tools], Tools]

DEFAULT_VIEW = "all"
_BLOCKLIST = "blocklist"


@define(kw_only=True)
class FilterContext:
    """What one list request asked for. A filter that classifies the request writes the last two fields."""

    query: str | None = None
    task_type: str | None = None
    view: str = DEFAULT_VIEW
    caller: Caller = OWNER
    detected_task_types: list[str] = Factory(list)
    classification_method: Literal["intent", "explicit", "none"] = "none"


class ToolFilter:
    """Narrows a set of tools. Subclass it, and return an instance from `kota_filters`."""

    name: str = ""
    """Its key under `filters` in `filter-config.json`."""
    order: int = 50
    """Lower runs first."""
    denies: bool = False
    """False only hides. True also refuses calls, by every route; `apply` then runs on each call and must not await."""
    enforces: tuple[str, ...] = ()
    """The keys of `filter-config.json` that it takes responsibility for."""

    def configure(self, config: JSON) -> None:
        """Take the contents of `filter-config.json`, at start and on each edit.

        Refuse them with a `ConfigError` that begins with the key; the gate adds the file's name.
        """

    def apply(self, tools: Tools, context: FilterContext) -> Tools | Awaitable[Tools]:
        """The tools to keep, by name, in the order to list them. Raise `KotaError` to refuse the request."""
        raise NotImplementedError


@frozen
class Selection:
    """The outcome of gating one list request."""

    tools: Tools
    metadata: JSON
    _steps: list[tuple[Tools, Tools, str]] = field(repr=False)

    @cached_property
    def hidden(self) -> Mapping[str, str]:
        """Why each other tool is missing."""
        return {name: reason for before, after, reason in self._steps for name in before if name not in after}


class ToolGateController:
    """Runs the filters of the enabled plugins over the catalog. It is `gateway.gate`."""

    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        self._file = JsonFile(gateway.home / "filter-config.json")
        self._config: JSON = {}
        self._installed: list[ToolFilter] = []
        self._hiding: list[ToolFilter] = []
        self._denying: list[ToolFilter] = []
        self._unenforced = False

    async def get_available_tools(self, context: FilterContext | None = None) -> Selection:
        """What a list shows for this request, and why not the rest."""
        context = context or FilterContext()
        steps = []
        applied = []

        def note(before: Tools, after: Tools, reason: str) -> bool:
            if narrowed := len(after) < len(before):
                steps.append((before, after, reason))
            return narrowed

        tools: Tools = self._gateway._catalog.tools
        note(tools, tools := self._of_caller(tools, context.caller), "not permitted")
        for guard in self._denying:
            if note(tools, tools := _deny(guard, tools, context), f"denied by {guard.name}"):
                applied.append(guard.name)
        note(tools, tools := self._view(context.view)(tools), f"not in the view {context.view}")
        for hiding in self._hiding:
            if note(tools, tools := await _hide(hiding, tools, context), f"hidden by {hiding.name}"):
                applied.append(hiding.name)
        metadata = {
            "detected_task_types": context.detected_task_types,
            "classification_method": context.classification_method,
            "context_size": self.get_context_size(tools),
            "filters_applied": applied,
        }
        return Selection(tools, metadata, steps)

    def list_active_tools(self, caller: Caller = OWNER) -> list[str]:
        """The names in the default view, before any filter hides some."""
        return list(_listed(self._permitted(caller)))

    def get_context_size(self, tools: Tools | None = None) -> int:
        """The estimated tokens of these definitions; by default, of the active tools."""
        return sum([tool.tokens for tool in (_listed(self._permitted(OWNER)) if tools is None else tools).values()])

    def permits(self, entry: Entry, caller: Caller = OWNER) -> bool:
        """Whether neither the caller's scope nor a denying filter forbids this entry."""
        if caller.permits is not None and not caller.permits(entry):
            return False
        if not isinstance(entry, Tool):
            return True
        if self._denying:
            tools, context = {entry.name: entry}, FilterContext(caller=caller)
            for guard in self._denying:
                if entry.name not in _deny(guard, tools, context):
                    return False
        return not self._unenforced

    def _permitted(self, caller: Caller) -> Tools:
        tools = self._of_caller(self._gateway._catalog.tools, caller)
        for guard in self._denying:
            tools = _deny(guard, tools, FilterContext(caller=caller))
        return tools

    def _of_caller(self, tools: Tools, caller: Caller) -> Tools:
        if self._unenforced:
            return {}
        if (permits := caller.permits) is None:
            return tools
        return {name: tool for name, tool in tools.items() if permits(tool)}

    def _view(self, name: str) -> View:
        views = {DEFAULT_VIEW: _listed, **self._gateway._views()}
        if name not in views:
            known = ", ".join(views)
            raise ProtocolError(INVALID_PARAMS, f"Unknown view: {name[:80]}. The enabled plugins offer: {known}.")
        return views[name]

    def _start(self) -> None:
        self._adopt(self._file.read())
        if self._unenforced:
            raise ConfigError(self._unenforced_message())

    def _reload(self) -> None:
        previous = self._config
        try:
            self._adopt(self._file.read(live=True))
        except ConfigError:
            self._adopt(previous)
            raise
        if self._unenforced:
            log.error("%s Until then, every tool is denied.", self._unenforced_message())
        self._gateway.notify("notifications/tools/list_changed")

    def _install(self, filters: Iterable[ToolFilter]) -> None:
        """Follow a change of plugins. A filter that came late and refuses the config is left out."""
        previous, self._installed = self._installed, []
        for candidate in sorted(filters, key=lambda candidate: candidate.order):
            try:
                if self._config and candidate not in previous:
                    self._configure(candidate, self._config)
            except ConfigError as error:
                log.warning("%s The filter %s is not in use.", error, candidate.name)
            else:
                self._installed.append(candidate)
        self._sort()

    def _adopt(self, config: JSON) -> None:
        switches = config.get("filters", {})
        if not isinstance(switches, dict) or not all(isinstance(on, bool) for on in switches.values()):
            raise ConfigError(f'{self._file.path}: filters: expected true or false by name, like {{"name": false}}.')
        claimed = {"filters", _BLOCKLIST, *(key for installed in self._installed for key in installed.enforces)}
        for key in config.keys() - claimed:
            if hint := did_you_mean(key.lower(), [_BLOCKLIST]):
                raise ConfigError(f"{self._file.path}: {key}: unknown key.{hint}")
            if key != "$schema":
                self._gateway.warn(f"{self._file.path}: {key}: no enabled filter reads it.{did_you_mean(key, claimed)}")
        names = [installed.name for installed in self._installed]
        for name in switches.keys() - set(names):
            self._gateway.warn(f"{self._file.path}: filters.{name}: no such filter.{did_you_mean(name, names)}")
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
        self._denying = [each for each in active if each.denies]
        self._hiding = [each for each in active if not each.denies]
        enforced = any(each.denies and _BLOCKLIST in each.enforces for each in self._installed)
        self._unenforced = bool(self._config.get(_BLOCKLIST)) and not enforced

    def _unenforced_message(self) -> str:
        return (
            f"{self._file.path}: {_BLOCKLIST}: no installed plugin enforces it. "
            "Install the security filter, which is in the standard extra, or remove the key."
        )


def _listed(tools: Tools) -> Tools:
    return {name: tool for name, tool in tools.items() if tool.listed}


def _deny(guard: ToolFilter, tools: Tools, context: FilterContext) -> Tools:
    try:
        kept = guard.apply(tools, context)
    except Exception:
        log.exception("The filter %s failed, so it denies everything", guard.name)
        return {}
    if type(kept) is dict or isinstance(kept, Mapping):
        return kept
    log.error("The filter %s denies, so it must return its tools without awaiting. It denies everything.", guard.name)
    return {}


async def _hide(hiding: ToolFilter, tools: Tools, context: FilterContext) -> Tools:
    try:
        outcome = hiding.apply(tools, context)
        kept = await outcome if inspect.isawaitable(outcome) else outcome
        # Only names that came in may go out, or a filter could list what a guard has denied.
        return tools if kept is tools else {name: tool for name, tool in kept.items() if name in tools}
    except ProtocolError:
        raise
    except KotaError as error:
        raise ProtocolError(INVALID_PARAMS, str(error)) from None
    except Exception:
        log.exception("The filter %s failed, and was skipped", hiding.name)
        return tools
