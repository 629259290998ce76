"""Gathers the switches, rules and views that hold for a caller, and has them decided on."""

import inspect
import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import TypeVar

from attrs import evolve

from kota_core._api.access import REFUSING, Decision, Rule
from kota_core._api.callers import DEFAULT_VIEW, OWNER, Caller
from kota_core._api.entries import Entry, Kind, Tool
from kota_core._api.filters import FilterContext, Selection, ToolFilter, Tools, View
from kota_core._api.hookspecs import INTERCEPTORS, ROUTES, SECTIONS, SOURCES, VIEWS
from kota_core._api.users import acting_as, current_user
from kota_core._base.errors import KotaError, ProtocolError
from kota_core._base.patterns import NamePatterns
from kota_core._dispatch.access import ALLOWED, decide, judged
from kota_core._dispatch.caller_rules import FOLDERS, LEFT_OUT, scope_rules
from kota_core._dispatch.catalog import LIST_CHANGED, Catalog
from kota_core._dispatch.filter_set import FilterSet
from kota_core._dispatch.forbidden import ForbiddenNames, Warn
from kota_core._dispatch.instructions import instructions_for
from kota_core._dispatch.registry import Registry
from kota_core._dispatch.switches import Switches
from kota_core.wire import INVALID_PARAMS

log = logging.getLogger("kota")

E = TypeVar("E", bound=Entry)


class Gate:
    """Implements `ToolGateController`."""

    def __init__(
        self, registry: Registry, filters: FilterSet, warn: Warn, guards: Collection[str], reserved: set[str]
    ) -> None:
        self.reserved = reserved
        """The bundles that no user gets."""
        self.switches = Switches(registry, warn, {}, lambda _: ())
        self.withheld_by_bundles: Callable[[str], list[Rule]] = lambda _: []
        self.vetted = filters.vetted
        self._registry = registry
        self._filters = filters
        self._warn = warn
        self._guards = guards
        self._scope = scope_rules(reserved)
        self._on_switch: list[Callable[[], None]] = []

    def _rules(self, caller: Caller, *, asking: bool) -> list[Rule]:
        """Every input but the views. One that cannot hold for this caller is left out, since each call pays for it."""
        rules = self._scope.copy() if caller.permits is not None or caller.user is not None else []
        if endpoint := caller.endpoint:
            rules += [LEFT_OUT, FOLDERS] if endpoint.server or endpoint.bundles or endpoint.without else [FOLDERS]
        for off in self.switches.at(caller.endpoint):
            rules += off.rules
        rules += self._filters.rules
        return rules + (self._registry.rules if asking else self._registry.refusing_rules)

    def decide(self, entry: Entry, context: FilterContext) -> Decision:
        rules = self._rules(context.caller, asking=True)
        if context.arguments is not None and self._registry.refusing_rules:
            rules = self._as_for_a_list(rules, entry, context.caller)
        rules += judged(entry, self._registry.judges, context)
        return decide({entry.name: entry}, rules, context).get(entry.name, ALLOWED)

    def _as_for_a_list(self, rules: list[Rule], entry: Entry, caller: Caller) -> list[Rule]:
        """A plugin's rule that refuses an entry without knowing of a call refuses each call of it too."""
        held = decide({entry.name: entry}, self._registry.refusing_rules, FilterContext(caller=caller), in_full=True)
        always = held.get(entry.name, ALLOWED).reasons
        return [evolve(rule, selects=_all) if rule in always else rule for rule in rules]

    def permits(self, entry: Entry, caller: Caller = OWNER) -> bool:
        return not decide({entry.name: entry}, self._rules(caller, asking=False), FilterContext(caller=caller))

    def permitted(self, entries: Mapping[str, E], caller: Caller) -> Mapping[str, E]:
        return _less(entries, decide(entries, self._rules(caller, asking=False), FilterContext(caller=caller)))

    def tools(self, caller: Caller) -> Tools:
        return self.permitted(self._catalog_of(caller).tools, caller)

    def listed(self, kind: Kind, caller: Caller) -> Mapping[str, Entry]:
        return self.permitted(_listed(self._catalog_of(caller).entries[kind]), caller)

    def is_in_scope(self, entry: Entry, caller: Caller) -> bool:
        return not decide({entry.name: entry}, self._scope, FilterContext(caller=caller))

    async def explain(self, name: str, context: FilterContext) -> Decision | None:
        if context.caller.user not in (None, current_user()):
            with acting_as(context.caller.user):
                return await self.explain(name, context)
        withheld = [rule for source in self._registry.sources for rule in source.withheld(name)]
        if (tool := self._catalog_of(context.caller).reachable["tool"].get(name)) is None:
            reasons = [each for each in withheld + self.withheld_by_bundles(name) if each.then in REFUSING]
            absent = Tool(name=name, definition={}, handler=_never, source="")
            return decide({name: absent}, reasons, context, in_full=True).get(name)
        _, steps = await self._narrowed(self.tools(context.caller), evolve(context, arguments=None, session=None))
        views = [rule for rule, names, _ in steps if tool.name in names]
        if views and not tool.listed and context.view == DEFAULT_VIEW:
            views = [each for each in withheld if each.then == "hidden"] or views
        rules = [each for each in self._rules(context.caller, asking=True) if each.then != "hidden"]
        rules = self._as_for_a_list(rules, tool, context.caller) + judged(tool, self._registry.judges, context) + views
        return decide({tool.name: tool}, rules, context, in_full=True).get(tool.name, ALLOWED)

    async def get_available_tools(self, context: FilterContext | None = None) -> Selection:
        context = context or FilterContext()
        if context.caller.user not in (None, current_user()):
            with acting_as(context.caller.user):
                return await self.get_available_tools(context)
        known = self._catalog_of(context.caller).tools
        refused = decide(known, self._rules(context.caller, asking=False), context)
        tools, steps = await self._narrowed(_less(known, refused), context)
        causes = {decision.reasons[0] for decision in refused.values()}
        applied = [each.name for rule, each in self._filters.denying.items() if rule in causes]
        metadata = {
            "detected_task_types": context.detected_task_types,
            "classification_method": context.classification_method,
            "context_size": self.get_context_size(tools),
            "filters_applied": applied + [name for _, _, name in steps if name],
        }
        hidden = {name: decision.reasons[0].says for name, decision in refused.items()}
        return Selection(tools, metadata, hidden | {name: rule.says for rule, names, _ in steps for name in names})

    async def _narrowed(self, tools: Tools, context: FilterContext) -> tuple[Tools, list[tuple[Rule, list[str], str]]]:
        """A view picks from a whole list, and may wait for a ranking. So it is run, and its outcome is the input."""
        steps = []

        def note(before: Tools, after: Tools, place: tuple[str, str], says: str, filter_name: str) -> Tools:
            if len(after) < len(before):
                steps.append((Rule(*place, "hidden", says=says), [n for n in before if n not in after], filter_name))
            return after

        view = context.view
        tools = note(tools, self._view(view)(tools), ("view", view), f"not in the view {view}", "")
        for each in self._filters.hiding:
            kept = await _hide(each, tools, context)
            tools = note(tools, kept, self._filters.place_of(each), f"hidden by {each.name}", each.name)
        for rule in (each for each in self._registry.rules if each.then == "hidden"):
            tools = note(tools, _less(tools, decide(tools, [rule], context)), (rule.source, rule.name), rule.says, "")
        return tools, steps

    def list_active_tools(self, caller: Caller = OWNER) -> list[str]:
        return list(self._view(caller.endpoint.view if caller.endpoint else DEFAULT_VIEW)(self.tools(caller)))

    def get_context_size(self, tools: Tools | None = None) -> int:
        return sum([tool.tokens for tool in (_listed(self.tools(OWNER)) if tools is None else tools).values()])

    def entries(self) -> list[Entry]:
        return [entry for named in self._registry.catalog.entries.values() for entry in named.values()]

    def instructions(self, listed: Tools, caller: Caller = OWNER) -> str:
        offers, permits = partial(self.offers_bundle, caller=caller), partial(self.permits, caller=caller)
        return instructions_for(self._registry, caller, listed, offers, permits)

    def forbidding(self, globs: Iterable[str], place: str) -> ForbiddenNames:
        patterns = NamePatterns(map(str.strip, globs), or_all=True)
        return ForbiddenNames(patterns, place, self._registry, self._warn, by_own_name=True)

    def is_server_on(self, name: str, caller: Caller = OWNER) -> bool:
        offs = self.switches.at(caller.endpoint)
        return not (offs and any(off.has_server(name) for off in offs))

    def offers_bundle(self, key: str, caller: Caller) -> bool:
        if caller.user is not None and key in self.reserved:
            return False
        is_reached = caller.endpoint is None or caller.endpoint.reaches_bundle(key)
        return is_reached and not any(off.has_bundle(key) for off in self.switches.at(caller.endpoint))

    def on_switch(self, listener: Callable[[], None]) -> None:
        self._on_switch.append(listener)

    def switch(self, switches: Switches) -> None:
        self.switches = switches
        for listener in self._on_switch:
            listener()
        for method in sorted(set(LIST_CHANGED.values())):
            self._registry.notify(method)

    def may_read(self, bundle: str, caller: Caller) -> bool:
        readers = [tool for tool in self._registry.catalog.tools.values() if tool.source == bundle and tool.read_only]
        # An endpoint protects nothing.
        anywhere = Caller(caller.name, caller.permits, user=caller.user) if caller.endpoint else caller
        return all(self.permits(tool, anywhere) for tool in readers) if readers else caller.permits is None

    def is_guard(self, key: str) -> bool:
        if key not in (active := self._registry.active):
            key = max((each for each in list(active) if key.startswith(f"{each}_")), key=len, default=key)
        if key in self._guards or (plugin := active.get(key)) is None:
            return key in self._guards
        if plugin.info.kind == "guard" or plugin.decides_access:
            return True
        return plugin.has(INTERCEPTORS) and not (
            plugin.entries or plugin.published or plugin.has(SOURCES, ROUTES, SECTIONS)
        )

    def _catalog_of(self, caller: Caller) -> Catalog:
        return self._registry.catalog if caller.user is None else self._registry.catalog_of(caller.user)

    def _view(self, name: str) -> View:
        views: dict[str, View] = {DEFAULT_VIEW: _listed, **dict(self._registry.collect(VIEWS))}
        if name not in views:
            known = ", ".join(views)
            raise ProtocolError(INVALID_PARAMS, f"Unknown view: {name[:80]}. The enabled plugins offer: {known}.")
        return views[name]


def _listed(entries: Mapping[str, E]) -> Mapping[str, E]:
    return {name: entry for name, entry in entries.items() if entry.listed}


def _less(entries: Mapping[str, E], names: Collection[str]) -> Mapping[str, E]:
    return {name: entry for name, entry in entries.items() if name not in names} if names else entries


def _all(entries: Mapping[str, Entry], _: FilterContext) -> Iterable[str]:
    return entries


async def _never(_: object) -> dict[str, object]:
    raise AssertionError("A tool that is only being explained is never called.")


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
