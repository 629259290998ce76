"""The gate: which tools a caller may use, and which of those a list shows."""

import inspect
import logging
from collections.abc import Awaitable, Callable, Collection, Iterable
from typing import TYPE_CHECKING

from kota_core._base.errors import KotaError, ProtocolError
from kota_core._base.patterns import NamePatterns
from kota_core._model.call import Call
from kota_core._model.callers import DEFAULT_VIEW, OWNER, Caller
from kota_core._model.entries import Entry
from kota_core._model.filters import FilterContext, Selection, ToolFilter, Tools, View
from kota_core._model.hookspecs import FILTERS, SECTIONS
from kota_core._model.users import acting_as, current_user
from kota_core._runtime.filter_set import FilterSet, deny
from kota_core._runtime.forbidden import Forbidden
from kota_core._runtime.instructions import instructions_for
from kota_core._runtime.registry import Registry
from kota_core.wire import INVALID_PARAMS

if TYPE_CHECKING:
    from kota_core._gateway import Gateway

log = logging.getLogger("kota")


class ToolGateController:
    """Runs the filters of the enabled plugins over the catalog. It is `gateway.gate`."""

    def __init__(self, gateway: "Gateway", *, guards: Collection[str] = ()) -> None:
        self._guards = guards
        self._warn = gateway.warn
        self._registry = gateway.service(Registry)
        self._filters = gateway.service(FilterSet)

    async def get_available_tools(self, context: FilterContext | None = None) -> Selection:
        """What a list shows for this request, and why not the rest."""
        context = context or FilterContext()
        if context.caller.user not in (None, current_user()):
            with acting_as(context.caller.user):
                return await self.get_available_tools(context)
        steps = []
        applied = []

        def note(before: Tools, after: Tools, reason: str) -> bool:
            if narrowed := len(after) < len(before):
                steps.append((before, after, reason))
            return narrowed

        tools: Tools = self._registry.catalog.tools
        note(tools, tools := self._filters.on_offer(context.caller), "not on offer here")
        note(tools, tools := self._filters.switched_on(tools, context.caller), "switched off")
        note(tools, tools := self._filters.in_scope(tools, context.caller), "not permitted")
        for guard in self._filters.denying:
            if note(tools, tools := deny(guard, tools, context), f"denied by {guard.name}"):
                applied.append(guard.name)
        note(tools, tools := self._view(context.view)(tools), f"not in the view {context.view}")
        for hiding in self._filters.hiding:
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
        """The names in the view of the caller's endpoint, or in the default one, before any filter hides some."""
        view = self._view(caller.endpoint.view if caller.endpoint else DEFAULT_VIEW)
        return list(view(self._filters.permitted_tools(caller)))

    def get_context_size(self, tools: Tools | None = None) -> int:
        """The estimated tokens of these definitions; by default, of the active tools."""
        counted = _listed(self._filters.permitted_tools(OWNER)) if tools is None else tools
        return sum([tool.tokens for tool in counted.values()])

    def instructions(self, listed: Tools, caller: Caller = OWNER) -> str:
        """The server instructions that this caller is sent beside these tools."""
        return instructions_for(self._registry, self._filters, caller, listed)

    def permits(self, entry: Entry, caller: Caller = OWNER) -> bool:
        """Whether the caller's endpoint offers this entry, and neither its scope nor a denying filter forbids it."""
        return self._filters.permits(entry, caller)

    def why_not(self, entry: Entry, caller: Caller = OWNER) -> str | None:
        """The reason why `permits` says no, in a sentence; None when it says yes."""
        return self._filters.why_not(entry, caller)

    def is_in_scope(self, entry: Entry, caller: Caller) -> bool:
        """Whether the caller may know of this entry, even while it is switched off or held back."""
        return self._filters.is_in_scope(entry, caller)

    def vetted(self, server: str, instructions: str) -> str:
        """A server's instructions, or nothing while a filter holds them back."""
        return self._filters.vetted(server, instructions)

    def forbidding(self, globs: Iterable[str], place: str) -> Forbidden:
        """For a list of the operator's that forbids. `!glob` makes an exception, and a mistyped name opens nothing.

        `place` names the file and the key, for the warning about such a name.
        """
        patterns = NamePatterns(map(str.strip, globs), or_all=True)
        return Forbidden(patterns, place, self._registry, self._warn, by_own_name=True)

    def on_miss(self, listener: Callable[[Call, Exception], Awaitable[object]]) -> None:
        """Have `listener` awaited for each call that ends at its look-up, and so reaches no interceptor.

        It gets the call, which may have no `entry`, and the error that its caller is about to get.
        """
        self._filters.on_miss.append(listener)

    def is_server_on(self, name: str, caller: Caller = OWNER) -> bool:
        """Whether the context, and any preset that the caller's endpoint names, leave a server on."""
        return not any(off.has_server(name) for off in self._filters.switches.at(caller.endpoint))

    def on_switch(self, listener: Callable[[], None]) -> None:
        """Have `listener` called after servers or tools are switched on or off."""
        self._filters.on_switch.append(listener)

    def may_read(self, bundle: str, caller: Caller) -> bool:
        """Whether the caller may use every read-only tool of a bundle, and so may be shown its data by another."""
        readers = [tool for tool in self._registry.catalog.tools.values() if tool.source == bundle and tool.read_only]
        # An endpoint protects nothing.
        anywhere = Caller(caller.name, caller.permits, user=caller.user) if caller.endpoint else caller
        return all(self.permits(tool, anywhere) for tool in readers) if readers else caller.permits is None

    def is_guard(self, key: str) -> bool:
        """Whether a plugin decides who may do what, by its own word or its shape. Its rules are the same for all.

        A name that is no plugin's key stands for the plugin whose key it begins with.
        """
        if key not in (active := self._registry.active):
            key = max((each for each in list(active) if key.startswith(f"{each}_")), key=len, default=key)
        if key in self._guards or (plugin := active.get(key)) is None:
            return key in self._guards
        if plugin.info.kind == "guard" or plugin.authenticators:
            return True
        if any(each.denies for each in plugin.items.get(FILTERS.name, ())):
            return True
        offers = plugin.entries or plugin.published or plugin.sources or plugin.routes
        return bool(plugin.interceptors) and not (offers or self._registry.items_of(plugin, SECTIONS))

    def _view(self, name: str) -> View:
        views = {DEFAULT_VIEW: _listed, **self._registry.views}
        if name not in views:
            known = ", ".join(views)
            raise ProtocolError(INVALID_PARAMS, f"Unknown view: {name[:80]}. The enabled plugins offer: {known}.")
        return views[name]


def _listed(tools: Tools) -> Tools:
    return {name: tool for name, tool in tools.items() if tool.listed}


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
