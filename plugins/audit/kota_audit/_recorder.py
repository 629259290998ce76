"""What is recorded of a call."""

import asyncio
import contextlib
import json
import time
from collections.abc import Awaitable
from datetime import UTC, datetime

from attrs import define, field

from kota_audit._listed import as_query
from kota_audit._masks import Masks, storable
from kota_audit._settings import AuditSettings
from kota_audit._store import EVENT_METHOD
from kota_audit._writer import Writer
from kota_core import (
    JSON,
    Call,
    FilterContext,
    Gateway,
    Handler,
    KotaError,
    NotConnected,
    ProtocolError,
    Refusal,
    Session,
    Tool,
    acting_as,
    current_user,
    encode_json,
    wire,
)
from kota_storage import Row

_LONGEST_CLIENT = 200
_LOOKED_UP = ("tools/call", "prompts/get", "resources/read")
_UNKNOWN_CODES = (wire.INVALID_PARAMS, wire.RESOURCE_NOT_FOUND)


@define
class _Attempt:
    call: Call
    arguments: JSON
    at: datetime = field(factory=lambda: datetime.now(UTC))
    began: float = field(factory=time.perf_counter)
    has_run: bool = False
    """Whether every check has let it through to its handler."""
    failed_with: JSON | None = None
    """The arguments of the last call that failed within it, whose error its own may repeat."""
    is_wrapper: bool = False
    is_replaced: bool = False
    """A route that calls its own tool is one request, and that call has the better record of it."""


class _Told:
    """A session's state: how many connections it had when their endpoints were last recorded."""

    connections = 0


class Recorder:
    def __init__(self, gateway: Gateway, writer: Writer, masks: Masks, settings: AuditSettings) -> None:
        self._gateway = gateway
        self._writer = writer
        self._masks = masks
        self._settings = settings
        self._attempts: dict[Call, _Attempt] = {}
        self._reached: set[Call] = set()
        self._has_recorded = False

    def note_event(self, what: str, details: str, session: Session | None) -> None:
        """A gateway that has recorded no call does not open the database for an edit."""
        user = current_user()
        if (self._settings.record == "all" or user is not None) if session else self._has_recorded:
            record = {"at": datetime.now(UTC), "method": EVENT_METHOD, "name": what, "user": user, "outcome": "ok"}
            record |= {"caller": "", "source": "", "duration_ms": 0, "session": session and session.id}
            self._writer.put(record | {"arguments": storable(json.dumps(self._gateway.secrets.redact(details)))})

    def note_running(self, call: Call, proceed: Handler) -> Awaitable[JSON]:
        """The innermost interceptor."""
        if attempt := self._attempts.get(call):
            attempt.has_run = True
        return proceed(call)

    async def record_miss(self, call: Call, proceed: Handler) -> JSON:
        """For a call that ends at its look-up, and so never reaches the phase `record`."""
        try:
            return await proceed(call)
        except Exception as error:
            if call.method in _LOOKED_UP and call not in self._reached:
                self._writer.check_room()
                arguments = call.arguments if isinstance(call.arguments, dict) else {}
                # Any other failure is that of the server which was asked for its tools.
                is_unknown = isinstance(error, ProtocolError) and error.code in _UNKNOWN_CODES
                await self._finish(_Attempt(call, arguments, has_run=not is_unknown), error)
            raise
        finally:
            self._reached.discard(call)

    async def intercept(self, call: Call, proceed: Handler) -> JSON:
        self._reached.add(call)
        self._writer.check_room()
        attempt = self._attempts[call] = _Attempt(call, call.arguments)
        if call.parent in self._attempts and _is_called_by_its_route(call):
            self._attempts[call.parent].is_replaced = True
        if self._settings.arguments or self._settings.results:
            self._masks.refresh()  # while the call runs
        try:
            result = await proceed(call)
        except BaseException as error:
            await self._finish(attempt, error)
            raise
        await self._finish(attempt, result)
        return result

    async def _finish(self, attempt: _Attempt, ending: JSON | BaseException) -> None:
        call = attempt.call
        self._attempts.pop(call, None)
        if call.is_passed_on and call.parent in self._attempts:
            self._attempts[call.parent].is_wrapper = True
        if attempt.is_replaced:
            return
        is_free_text, record = _is_free_text(call), _facts_of(attempt, ending)
        name, error = record["name"], None
        self._has_recorded = True
        if call.from_client and (told := call.session.state(_Told)).connections != len(call.session.connections):
            told.connections = len(call.session.connections)
            record["endpoints"] = [as_query(each.endpoint) for each in call.session.connections if each.endpoint]
        if record["outcome"] == "error":
            if call.parent in self._attempts:
                self._attempts[call.parent].failed_with = {"own": attempt.arguments, "inner": attempt.failed_with}
            # Asked only now, since a server's tools may be found to have changed when it starts.
            record["error"] = _why_refused(call) if hasattr(call, "entry") else None
            if record["error"] or isinstance(ending, Refusal) or (not attempt.has_run and _is_a_refusal(ending)):
                record["outcome"] = "denied"
            error = None if record["error"] else _text_of(ending)
        try:
            if is_free_text or error or self._settings.arguments or self._settings.results:
                record["name"] = "***" if is_free_text else name  # until it is masked
                if record["outcome"] != "cancelled":  # which may be the gateway's end
                    await self._masks.ready()
                record |= self._values_of(attempt, ending)
                if is_free_text:
                    record["name"] = storable(self._masks.text(call.gateway.secrets.redact(name, all_users=True)))
                    error = error and call.gateway.secrets.redact(error, all_users=True)  # it may repeat the name
                if error:
                    record["error"] = await self._error_of(attempt, error)
        finally:
            await self._writer.add(record)

    def _values_of(self, attempt: _Attempt, ending: JSON | BaseException) -> Row:
        keeps_result = self._settings.results and not isinstance(ending, BaseException)
        return {
            "arguments": self._masks.value(_less_fixed(attempt)) if self._settings.arguments else None,
            "result": self._masks.value(ending) if keeps_result else None,
        }

    async def _error_of(self, attempt: _Attempt, text: str) -> str:
        if attempt.has_run and self._masks.withheld:  # only a server's words could hold a secret that nobody has read
            return self._masks.withheld
        frozen = attempt.call.arguments if attempt.call.arguments != attempt.arguments else None
        without = {"own": attempt.arguments, "frozen": frozen, "inner": attempt.failed_with}
        if self._settings.arguments and not self._masks.withheld:
            without = _fixed(attempt.call)
        elif hasattr(attempt.call, "entry") and "script" in attempt.call.entry.tags:
            text = text.partition("\n")[0]  # the rest has its calls' arguments, and what it printed
        return await asyncio.to_thread(self._masks.error, text, without)


def _fixed(call: Call) -> JSON:
    """The config's own arguments. They are never kept, since they may hold a variable's value."""
    entry = call.entry if call.decision else None
    return entry.as_sent({}) if isinstance(entry, Tool) and entry.as_sent else {}


def _less_fixed(attempt: _Attempt) -> JSON:
    if attempt.call.decision is None:
        return attempt.arguments
    fixed = _fixed(attempt.call)
    return {name: value for name, value in attempt.call.arguments.items() if name not in fixed}


def _facts_of(attempt: _Attempt, ending: JSON | BaseException) -> Row:
    call, seconds, size = attempt.call, time.perf_counter() - attempt.began, None
    if not isinstance(ending, BaseException):
        with contextlib.suppress(TypeError, ValueError, RecursionError):  # its client is told that it is no JSON
            size = len(encode_json(ending))
    if hasattr(call, "entry"):
        name, source = call.entry.name, call.entry.source
    else:
        name = str(call.params.get(wire.NAME_FIELDS[call.method]))
        source = (call.caller.endpoint and call.caller.endpoint.server) or ""
    texts = {
        "caller": call.caller.name,
        "method": call.method,
        "name": name,
        "source": source,
        "client": str(call.client_info.get("name") or "")[:_LONGEST_CLIENT] or None,
        "via": call.parent.entry.name if call.parent and not _is_called_by_its_route(call) else None,
    }
    with acting_as(None):  # a user's secret must not hide what they called
        texts = {key: text and storable(call.gateway.secrets.redact(text)) for key, text in texts.items()}
    folder = call.session.folder or (None if call.from_client else call.caller.endpoint and call.caller.endpoint.folder)
    return texts | {
        "session": call.session.id,
        "folder": storable(str(folder)) if folder else None,
        "rule": call.decision.reasons[0].name if call.decision and call.decision.reasons else None,
        "approver": call.approver,
        "started": call.session.started,
        "is_wrapper": attempt.is_wrapper or None,
        "user": call.caller.user,
        "at": attempt.at,
        "outcome": wire.outcome_of(ending),
        "duration_ms": round(seconds * 1000, 3),
        "result_bytes": size,
    }


def _why_refused(call: Call) -> str | None:
    decision = call.decision
    if decision is None or decision.verdict not in ("off", "deny"):
        decision = call.gateway.gate.decide(call.entry, FilterContext(caller=call.caller))
    if decision.verdict not in ("off", "deny"):
        return None
    rule = decision.reasons[0]
    return f"It is {rule.says}." if rule.source in rule.says else f"It is {rule.says} ({rule.source}: {rule.name})."


def _is_called_by_its_route(call: Call) -> bool:
    route = call.parent if call.parent and call.parent.method == wire.ROUTE_METHOD else None
    return route is not None and hasattr(call, "entry") and route.entry.name == call.entry.name


def _is_a_refusal(ending: JSON | BaseException) -> bool:
    """Of a call that did not reach its handler. The rest are crashes, and accounts that are not connected yet."""
    return isinstance(ending, dict | KotaError) and not isinstance(ending, NotConnected)


def _text_of(ending: JSON | BaseException) -> str:
    if isinstance(ending, BaseException):
        return str(ending) if isinstance(ending, KotaError) else f"{type(ending).__name__}: {ending}"
    blocks = content if isinstance(content := ending.get("content"), list) else []
    texts = [str(block["text"]) for block in blocks if isinstance(block, dict) and block.get("text")]
    return "\n".join(texts) or str(ending.get("structuredContent") or "It gave no text.")


def _is_free_text(call: Call) -> bool:
    """Whether the name may hold any user's secret. None may hide that of a real tool, or of a resource that all see."""
    if not hasattr(call, "entry"):
        return True
    entry = call.entry
    if entry.kind == "resource":
        return entry.private or not entry.listed or "uriTemplate" in entry.definition
    return entry.kind == "tool" and entry.name not in call.gateway.catalog
