"""The one call path. Every request that runs something takes it, whichever way it came in."""

import logging
from collections.abc import Awaitable, Iterable
from functools import partial
from typing import TYPE_CHECKING

from kota_core._call import Call, Interceptor
from kota_core._entries import Handler, Kind
from kota_core._errors import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    KotaError,
    ProtocolError,
    did_you_mean,
)
from kota_core._json import JSON

if TYPE_CHECKING:
    from kota_core._gateway import Gateway

log = logging.getLogger("kota")

RESOURCE_NOT_FOUND = -32002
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
    return target[0], name


class CallPath:
    """Look-up, interceptors of negative order, the access check, the other interceptors, the handler."""

    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        self._chain: Handler = self._checked(_invoke)

    def set_interceptors(self, interceptors: Iterable[tuple[int, Interceptor]]) -> None:
        inside_out = sorted(interceptors, key=lambda pair: pair[0])[::-1]
        chain = _wrap(_invoke, [interceptor for order, interceptor in inside_out if order >= 0])
        self._chain = _wrap(self._checked(chain), [interceptor for order, interceptor in inside_out if order < 0])

    async def run(self, call: Call) -> JSON:
        """The result in wire form. Raises only `ProtocolError`."""
        try:
            await self.resolve(call)
            return await self._chain(call)
        except ProtocolError:
            raise
        except Exception as error:
            message = self.explain(error, call.params.get("name") or call.method)
        if call.method == "tools/call":
            return error_result(message)
        raise ProtocolError(INTERNAL_ERROR, message)

    async def resolve(self, call: Call) -> None:
        target = _target(call)
        if type(call.params.get("arguments") or {}) is not dict:
            raise ProtocolError(INVALID_PARAMS, "params.arguments: expected an object.")
        entry = self._gateway._catalog.reachable[target[0]].get(target[1]) if target else None
        if entry is None:
            for source in self._gateway._sources():
                if entry := await source.find(call):
                    break
            else:
                raise self._not_found(call)
        call.entry = entry

    def check_access(self, call: Call) -> None:
        # A denied name gets the answer of an unknown one, so that a caller learns nothing of what it may not use.
        if not self._gateway.gate.permits(call.entry, call.caller):
            raise self._not_found(call)

    def explain(self, error: BaseException, subject: str) -> str:
        """What the caller is told of an error."""
        if isinstance(error, KotaError):
            return self._gateway.secrets.redact(str(error))
        log.error("%s failed", subject, exc_info=error)
        return self._gateway.secrets.redact(f"{subject} failed: {type(error).__name__}: {error}")

    def _checked(self, proceed: Handler) -> Handler:
        def check(call: Call) -> Awaitable[JSON]:
            self.check_access(call)
            return proceed(call)

        return check

    def _not_found(self, call: Call) -> ProtocolError:
        if (target := _target(call)) is None:
            return ProtocolError(METHOD_NOT_FOUND, f"Method not found: {call.method[:200]}")
        kind, name = target
        if kind == "resource":
            code = INVALID_PARAMS if call.stateless else RESOURCE_NOT_FOUND
            return ProtocolError(code, f"Resource not found: {name[:500]}", {"uri": name})
        known = self._gateway.tools(call.caller) if kind == "tool" else self._gateway._listed(kind, call.caller)
        return ProtocolError(INVALID_PARAMS, f"Unknown or blocked {kind}: {name[:200]}.{did_you_mean(name, known)}")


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
