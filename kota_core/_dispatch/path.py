"""The one call path. Every request that runs something takes it, whichever way it came in."""

import asyncio
from collections.abc import Awaitable
from contextvars import ContextVar
from functools import partial
from typing import NamedTuple

from kota_core._api.access import REFUSING
from kota_core._api.call import Call, Handler, Interceptor, Phase, Stand
from kota_core._api.callers import OWNER, Caller
from kota_core._api.entries import Entry, Tool
from kota_core._api.filters import FilterContext
from kota_core._api.sources import Front
from kota_core._api.users import acting_as, is_acting_as
from kota_core._base.errors import ProtocolError, Refusal, did_you_mean, explain
from kota_core._base.frozen import copied
from kota_core._base.json import JSON
from kota_core._dispatch.approval import ask_user, runs_something
from kota_core._dispatch.gate import Gate
from kota_core._dispatch.registry import Registry
from kota_core._dispatch.targets import SKILL_METHODS, target_of
from kota_core.wire import INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND, RESOURCE_NOT_FOUND, error_result, parked_on

# A list, so that the end of the call also reaches the tasks that have copied this context.
_running: ContextVar[list[Call]] = ContextVar("call")


def running_call() -> Call | None:
    return next(iter(_running.get(())), None)


class _Chain(NamedTuple):
    whole: Handler
    only_finding: Handler


class CallPath:
    loop: asyncio.AbstractEventLoop

    def __init__(self, registry: Registry, gate: Gate) -> None:
        self._registry = registry
        self._gate = gate
        self._assembled: tuple[list[Stand], _Chain, _Chain] | None = None

    def _assemble(self, interceptors: list[Stand]) -> _Chain:
        """The path, from the inside out. Each phase's interceptors stand around all that comes before them here."""

        def around(inner: Handler, *phases: Phase) -> Handler:
            for phase in phases:
                for stand in (each for each in reversed(interceptors) if each.phase == phase):
                    inner = partial(_intercept, stand.interceptor, inner)
            return inner

        running = around(_run, "run", "limit")
        approving = around(partial(self._approve, running), "approve", "decide")
        deciding = partial(self._freeze_and_decide, approving)
        if any(each.phase in ("prepare", "observe") for each in interceptors):
            deciding = partial(self._admit, around(partial(_then_thaw, deciding), "prepare", "observe"))
        recording = around(deciding, "record")
        return _Chain(around(partial(self._resolve, recording), "resolve"), around(self._resolve_only, "resolve"))

    def _chain_for(self, caller: Caller) -> _Chain:
        if self._assembled is None or self._assembled[0] is not self._registry.interceptors:
            everyones = self._registry.interceptors
            owners = [each for each in everyones if each.for_owner]
            self._assembled = everyones, self._assemble(owners), self._assemble(everyones)
        is_owner = caller.permits is None and caller.user is None and caller.name == OWNER.name
        return self._assembled[1] if is_owner else self._assembled[2]

    async def run(self, call: Call) -> JSON:
        """The result in wire form. Raises only `ProtocolError`."""
        if not is_acting_as(call.caller.user):
            with acting_as(call.caller.user):
                return await self.run(call)
        try:
            return await self._chain_for(call.caller).whole(call)
        except ProtocolError:
            raise
        except Exception as error:
            message = call.gateway.secrets.redact(explain(error, call.params.get("name") or call.method))
            if call.method == "tools/call":
                return error_result(message)
            raise ProtocolError(INTERNAL_ERROR, message) from error

    async def find(self, call: Call) -> Entry:
        """The entry of a call that is about to be made, if its caller may use it. A miss is on record."""
        await self._chain_for(call.caller).only_finding(call)
        return call.entry

    async def _resolve(self, proceed: Handler, call: Call) -> JSON:
        if not hasattr(call, "entry"):
            await self.look_up(call)
        token = _running.set(running := [call])
        try:
            return await proceed(call)
        finally:
            running.clear()
            _running.reset(token)

    async def _resolve_only(self, call: Call) -> JSON:
        await self.look_up(call)
        self.check_access(call)
        if isinstance(call.entry, Tool) and not call.entry.is_for("model"):  # no client could hide it here
            raise self._not_found(call)
        return {}

    def _admit(self, proceed: Handler, call: Call) -> Awaitable[JSON]:
        """An interceptor may answer in the handler's place, so none of these gets a call that is refused anyway."""
        self.check_access(call)
        call.params = copied(call.params, frozen=False)
        return proceed(call)

    def _freeze_and_decide(self, proceed: Handler, call: Call) -> Awaitable[JSON]:
        call.freeze()
        self._decide(call)
        return proceed(call)

    def _decide(self, call: Call) -> None:
        arguments = call.arguments if runs_something(call) else None
        context = FilterContext(caller=call.caller, arguments=arguments, session=call.session)
        call.decision = decision = self._gate.decide(call.entry, context)
        if decision.verdict in REFUSING:
            self.check_access(call)
            raise Refusal(f"{call.entry.name} was not run with these arguments: it is {decision.reasons[0].says}.")

    def _approve(self, proceed: Handler, call: Call) -> Awaitable[JSON]:
        asks = call.decision is not None and call.decision.verdict == "ask" and runs_something(call)
        return self._once_approved(proceed, call) if asks else proceed(call)

    async def _once_approved(self, proceed: Handler, call: Call) -> JSON:
        agreed: set[tuple[str, str, bool]] = set()
        # A rule that has come to hold during the wait is a question of its own.
        while asking := {(each.source, each.name, each.for_admin) for each in call.asking_rules} - agreed:
            call.approver = await ask_user(call)
            agreed |= asking
            try:
                self._decide(call)
            except ProtocolError:
                raise Refusal(
                    f"{call.entry.name} was not run: it was disabled or blocked while the user was asked."
                ) from None
        return await proceed(call)

    async def look_up(self, call: Call) -> None:
        """Set the call's entry, or raise the error of an unknown name."""
        target, params, entry = target_of(call), call.params, None
        if target and not isinstance(params.get("arguments") or {}, dict):
            raise ProtocolError(INVALID_PARAMS, "params.arguments: expected an object.")
        if "requestState" in params and parked_on(params) is not None:
            raise ProtocolError(INVALID_PARAMS, "params.requestState is used up or has expired. Call anew.")
        if call.parent is None and (front := self.front_of(call)):
            entry = await front.find(call)
        elif not (target and (entry := self._registry.catalog.reachable[target[0]].get(target[1]))):
            for source in self._registry.sources:
                if entry := await source.find(call):
                    break
        if entry is None:
            raise self._not_found(call)
        call.entry = entry

    def check_access(self, call: Call) -> None:
        # A denied name gets the answer of an unknown one, so that a caller learns nothing of what it may not use.
        if not self._gate.permits(call.entry, call.caller):
            raise self._not_found(call)

    def front_of(self, call: Call) -> Front | None:
        if not ((endpoint := call.caller.endpoint) and endpoint.server):
            return None
        for source in self._registry.sources:
            if front := source.front(endpoint):
                return front
        raise ProtocolError(INVALID_PARAMS, "No enabled plugin serves upstream servers. Install or enable one.")

    def _not_found(self, call: Call) -> ProtocolError:
        if (target := target_of(call)) is None:
            return ProtocolError(METHOD_NOT_FOUND, f"Method not found: {call.method[:200]}")
        (kind, name), by_own_names = target, self.front_of(call) is not None
        if by_own_names and hasattr(call, "entry"):
            name = call.entry.own_name
        if kind == "resource":
            code = INVALID_PARAMS if call.stateless or call.method in SKILL_METHODS else RESOURCE_NOT_FOUND
            return ProtocolError(code, f"Resource not found: {name[:500]}", {"uri": name})
        entries = self._gate.tools(call.caller) if kind == "tool" else self._gate.listed(kind, call.caller)
        shown = (each for each in entries.values() if not isinstance(each, Tool) or each.is_for("model"))
        known = [each.own_name if by_own_names else each.name for each in shown]
        return ProtocolError(INVALID_PARAMS, f"Unknown or blocked {kind}: {name[:200]}.{did_you_mean(name, known)}")


def _run(call: Call) -> Awaitable[JSON]:
    return call.entry.handler(call)


async def _then_thaw(proceed: Handler, call: Call) -> JSON:
    """For an interceptor that tries again with other arguments, which are then decided on anew."""
    try:
        return await proceed(call)
    finally:
        call.thaw()


def _intercept(interceptor: Interceptor, proceed: Handler, call: Call) -> Awaitable[JSON]:
    return interceptor(call, proceed)
