"""The one call path. Every request that runs something takes it, whichever way it came in."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import partial

from kota_core._base.errors import KotaError, ProtocolError, ToolError, did_you_mean
from kota_core._base.json import JSON
from kota_core._base.secrets import Secrets
from kota_core._model.accounts import AccountLinks, NotConnected
from kota_core._model.call import Call, Handler, Interceptor
from kota_core._model.callers import Caller
from kota_core._model.entries import Entry, Kind
from kota_core._model.sources import SingleServers
from kota_core._model.users import acting_as, is_acting_as
from kota_core._runtime.filter_set import FilterSet
from kota_core._runtime.registry import Registry
from kota_core._runtime.watching import Watches
from kota_core.wire import INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND, RESOURCE_NOT_FOUND

log = logging.getLogger("kota")

# A list, so that the end of the request also reaches the tasks that have copied this context.
_route_being_served: ContextVar[list[Call]] = ContextVar("route")
_LONGEST_NAME = 8192
_TARGETS: dict[str, tuple[Kind, str]] = {
    "tools/call": ("tool", "name"),
    "prompts/get": ("prompt", "name"),
    "resources/read": ("resource", "uri"),
    "resources/subscribe": ("resource", "uri"),
    "resources/unsubscribe": ("resource", "uri"),
}
_COMPLETION_TARGETS: dict[object, tuple[Kind, str]] = {
    "ref/prompt": ("prompt", "name"),
    "ref/resource": ("template", "uri"),
}


def _target(call: Call) -> tuple[Kind, str] | None:
    """The kind and name of what a request is about."""
    holder, target = call.params, _TARGETS.get(call.method)
    if call.method == "completion/complete":
        holder = call.params["ref"] if isinstance(call.params.get("ref"), dict) else {}
        if (target := _COMPLETION_TARGETS.get(str(holder.get("type")))) is None:
            raise ProtocolError(INVALID_PARAMS, "params.ref: expected a ref/prompt or a ref/resource.")
    if target is None:
        return None
    if not isinstance(name := holder.get(target[1]), str):
        raise ProtocolError(INVALID_PARAMS, f"params.{target[1]}: expected a string.")
    if len(name) > _LONGEST_NAME and not (target[1] == "uri" and call.caller.permits is None):
        raise ProtocolError(INVALID_PARAMS, f"params.{target[1]}: longer than {_LONGEST_NAME:,} characters.")
    return target[0], name


def _in_own_terms(call: Call) -> JSON:
    """The params as a client of one server sent them, before the look-up put the catalog's name there."""
    target = _TARGETS.get(call.method)
    return {**call.params, target[1]: call.entry.own_name} if target else call.params


class CallPath:
    """Look-up, interceptors of negative order, the access check, the other interceptors, the handler."""

    loop: asyncio.AbstractEventLoop

    def __init__(self, registry: Registry, filters: FilterSet, watches: Watches, secrets: Secrets) -> None:
        self._watches = watches
        self._registry = registry
        self._filters = filters
        self._secrets = secrets
        self._chained: object = None
        self._chain: Handler = _invoke

    async def run(self, call: Call, check: Callable[[Call], Awaitable[None]] | None = None) -> JSON:
        """The result in wire form. Raises only `ProtocolError`. `check` may refuse the call once its entry is known."""
        if not is_acting_as(call.caller.user):
            with acting_as(call.caller.user):
                return await self.run(call, check)
        try:
            await self.look_up(call, check)
            try:
                return await self._intercepted(call)
            except NotConnected as missing:
                return await self._once_connected(call, missing)
        except ProtocolError:
            raise
        except Exception as error:
            message = explain(error, call.params.get("name") or call.method, self._secrets)
        if call.method == "tools/call":
            return error_result(message)
        raise ProtocolError(INTERNAL_ERROR, message)

    async def look_up(self, call: Call, check: Callable[[Call], Awaitable[None]] | None = None) -> None:
        """`resolve` and `check`, for a call that is meant to run. Those who listen hear of one that ends here."""
        try:
            await self.resolve(call)
            if check:
                await check(call)
        except Exception as error:
            for listener in self._filters.on_miss:
                await listener(call, error)
            raise

    async def _once_connected(self, call: Call, missing: NotConnected) -> JSON:
        """Outside the interceptors, so that the wait for a person uses up no limit."""
        links: AccountLinks | None = self._registry.services.get(AccountLinks)
        if links is None or call.caller.user is None:
            raise missing
        await links.lead(call, missing, may_wait=missing.may_repeat)
        try:
            if call.caller.endpoint and call.caller.endpoint.server and call.parent is None:
                call.params = _in_own_terms(call)
            await self.resolve(call)
            return await self._intercepted(call)
        except NotConnected as again:
            await links.lead(call, again, may_wait=False)
            raise

    async def run_route(self, call: Call) -> JSON:
        """Run a call that has its entry, and stands for an HTTP request. Errors pass as they are."""
        token = _route_being_served.set(serving := [call])
        try:
            return await self._intercepted(call)
        finally:
            serving.clear()
            _route_being_served.reset(token)

    def route_of(self, caller: Caller) -> Call | None:
        """The request that the running code is answering for this caller. What it calls is part of that request."""
        return next((call for call in _route_being_served.get(()) if call.caller is caller), None)

    async def prepare(self, call: Call) -> None:
        """Bring the catalog up to date for a list."""
        await self._watches.check()
        self._filters.switches.check(call.caller.endpoint)
        is_alone = call.caller.endpoint and call.caller.endpoint.server
        for source in () if is_alone else self._registry.sources:
            await source.prepare(call)

    async def describe(self, call: Call) -> JSON:
        """The definition of a tool that the caller may use, listed or not."""
        call.method = "tools/call"
        try:
            await self.resolve(call)
        except ToolError as error:
            raise ProtocolError(INTERNAL_ERROR, self._secrets.redact(str(error))) from None
        self.check_access(call)
        return {"tool": call.entry.definition}

    async def resolve(self, call: Call) -> None:
        target = _target(call)
        if type(call.params.get("arguments") or {}) is not dict:
            raise ProtocolError(INVALID_PARAMS, "params.arguments: expected an object.")
        if call.caller.endpoint and call.caller.endpoint.server and call.parent is None:
            entry = await self.single_servers().find(call)
        else:
            entry = self._registry.catalog.reachable[target[0]].get(target[1]) if target else None
            entry = entry or await self._find(call)
        if entry is None:
            raise self._not_found(call)
        call.entry = entry

    def check_access(self, call: Call) -> None:
        # A denied name gets the answer of an unknown one, so that a caller learns nothing of what it may not use.
        if not self._filters.permits(call.entry, call.caller):
            raise self._not_found(call)

    def single_servers(self) -> SingleServers:
        service: SingleServers | None = self._registry.services.get(SingleServers)
        if service is None:
            raise ProtocolError(INVALID_PARAMS, "No enabled plugin serves upstream servers. Install or enable one.")
        return service

    async def _find(self, call: Call) -> Entry | None:
        for source in self._registry.sources:
            if entry := await source.find(call):
                return entry
        return None

    def _intercepted(self, call: Call) -> Awaitable[JSON]:
        if (interceptors := self._registry.interceptors) is not self._chained:
            inner = _wrap(_invoke, [each for order, each in reversed(interceptors) if order >= 0])
            self._chain = _wrap(self._checked(inner), [each for order, each in reversed(interceptors) if order < 0])
            self._chained = interceptors
        return self._chain(call)

    def _checked(self, proceed: Handler) -> Handler:
        def check(call: Call) -> Awaitable[JSON]:
            self.check_access(call)
            return proceed(call)

        return check

    def _not_found(self, call: Call) -> ProtocolError:
        if (target := _target(call)) is None:
            return ProtocolError(METHOD_NOT_FOUND, f"Method not found: {call.method[:200]}")
        (kind, name), caller = target, call.caller
        is_alone = bool(caller.endpoint and caller.endpoint.server)
        if is_alone and hasattr(call, "entry"):
            name = call.entry.own_name
        if kind == "resource":
            code = INVALID_PARAMS if call.stateless else RESOURCE_NOT_FOUND
            return ProtocolError(code, f"Resource not found: {name[:500]}", {"uri": name})
        entries = self._filters.permitted_tools(caller) if kind == "tool" else self._filters.listed(kind, caller)
        known = [entry.own_name for entry in entries.values()] if is_alone else entries
        return ProtocolError(INVALID_PARAMS, f"Unknown or blocked {kind}: {name[:200]}.{did_you_mean(name, known)}")


def explain(error: BaseException, subject: str, secrets: Secrets) -> str:
    """What the caller is told of an error."""
    if isinstance(error, KotaError):
        return secrets.redact(str(error))
    log.error("%s failed", subject, exc_info=error)
    return secrets.redact(f"{subject} failed: {type(error).__name__}: {error}")


def error_result(message: str) -> JSON:
    return {"content": [{"type": "text", "text": message}], "isError": True}


def _invoke(call: Call) -> Awaitable[JSON]:
    return call.entry.handler(call)


def _wrap(handler: Handler, inside_out: list[Interceptor]) -> Handler:
    for interceptor in inside_out:
        handler = partial(_intercept, interceptor, handler)
    return handler


def _intercept(interceptor: Interceptor, proceed: Handler, call: Call) -> Awaitable[JSON]:
    return interceptor(call, proceed)
