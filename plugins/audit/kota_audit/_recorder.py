"""Records are queued as calls end, and written in batches, so that no call waits for the database."""

import asyncio
import contextlib
import functools
import json
import logging
import re
import time
from collections.abc import AsyncIterator, Awaitable
from datetime import UTC, datetime, timedelta
from typing import Any

from kota_audit._settings import AuditSettings
from kota_audit._store import AuditStore
from kota_core import JSON, Bundle, Call, Handler, KotaError, encode_json, wire
from kota_storage import Row

log = logging.getLogger("kota")

MOST_UNWRITTEN = 10_000
_MOST_CHARACTERS = 10_000
_LONGEST_CLIENT = 200
# A transaction costs as much as a hundred records.
BATCH_SECONDS = 0.25
_RETRY_SECONDS = 0.5
_PRUNE_SECONDS = 3600
_NAMES = ("caller", "method", "name", "source", "client")
_SECRET_FIELD = re.compile(
    r"token|secret|pass(word|wd|phrase)|credential|authorization|cookie|(api|private).?key", re.I
)
_HOLDS_FIELDS = re.compile(r"[\s\[]*\{")


class Recorder:
    def __init__(self, bundle: Bundle, store: AuditStore, settings: AuditSettings) -> None:
        self._bundle = bundle
        self._secrets = bundle.gateway.secrets
        self._store = store
        self._everyone = settings.record == "all"
        self._settings = settings
        self._retention = timedelta(days=settings.retention_days)
        self._unwritten: list[Row] = []
        self._waiting = asyncio.Event()
        self._closing = asyncio.Event()
        self._prune_at = 0.0
        self._routes_on_record: set[Call] = set()

    def intercept(self, call: Call, proceed: Handler) -> Awaitable[JSON]:
        is_recorded = self._everyone or call.caller.permits or call.caller.identity != "owner"
        return self._record(call, proceed) if is_recorded else proceed(call)

    async def _record(self, call: Call, proceed: Handler) -> JSON:
        if len(self._unwritten) >= MOST_UNWRITTEN:
            raise KotaError("Calls are refused while the audit record cannot be written. Check the database.")
        at, began, permitted = (
            datetime.now(UTC),
            time.perf_counter(),
            call.gateway.gate.permits(call.entry, call.caller),
        )
        arguments = _masked(call.arguments) if self._settings.arguments else None
        outcome, answer = "error", dict.fromkeys(("result_bytes", "result"))
        # A route that calls its own tool is one request, and that call has the better record of it.
        is_its_route = (
            call.parent and call.parent.method == wire.ROUTE_METHOD and call.parent.entry.name == call.entry.name
        )
        if call.parent and is_its_route:
            self._routes_on_record.add(call.parent)
        try:
            result = await proceed(call)
            outcome, answer = wire.outcome_of(result), self._measured(result)
            return result
        except BaseException as error:
            outcome = wire.outcome_of(error) if permitted else "denied"
            raise
        finally:
            if call in self._routes_on_record:
                self._routes_on_record.remove(call)
            else:
                via = call.parent.entry.name if call.parent and not is_its_route else None
                seconds = time.perf_counter() - began
                self._queue(
                    call,
                    at=at,
                    via=via,
                    outcome=outcome,
                    duration_ms=round(seconds * 1000, 3),
                    # Only now, since the call may have started its server, and read a secret for it.
                    arguments=None if arguments is None else self._kept(arguments),
                    **answer,
                )

    def _queue(self, call: Call, **facts: object) -> None:
        client, entry = call.client_info.get("name"), call.entry
        self._unwritten.append(
            {
                "caller": call.caller.name,
                "method": call.method,
                "name": self._secrets.redact(entry.name, all_users=True) if _is_free_text(call) else entry.name,
                "source": entry.source,
                "client": str(client)[:_LONGEST_CLIENT] if client else None,
                "user": call.caller.user,
                **facts,
            }
        )
        self._waiting.set()

    def _measured(self, result: JSON) -> JSON:
        try:
            size = len(encode_json(result))
            return {"result_bytes": size, "result": self._kept(_masked(result)) if self._settings.results else None}
        except (TypeError, ValueError, RecursionError):  # its client is told that it is no JSON
            return dict.fromkeys(("result_bytes", "result"))

    def _kept(self, value: JSON) -> str:
        try:
            return _storable(encode_json(self._secrets.redact_json(value)).decode())
        except (TypeError, ValueError, RecursionError):  # the call has run, so it must have its record
            return "(not kept: no plain JSON)"

    def _add(self, batch: list[Row], delete_before: datetime | None) -> None:
        """Names are masked here, once for each batch, and not in every call."""
        fit = functools.cache(lambda text: text and _storable(self._secrets.redact(text)))
        self._store.add([{**row, **{column: fit(row[column]) for column in _NAMES}} for row in batch], delete_before)

    @contextlib.asynccontextmanager
    async def writing(self) -> AsyncIterator[None]:
        writer = asyncio.create_task(self._keep_writing())
        try:
            yield
        finally:
            await asyncio.sleep(0)  # the calls that shutdown has cancelled leave their records
            self._closing.set()
            self._waiting.set()
            await writer

    async def _keep_writing(self) -> None:
        while self._unwritten or not self._closing.is_set():
            await self._waiting.wait()
            if not self._closing.is_set():
                self._waiting.clear()
            if self._unwritten and not await self._write():
                if self._closing.is_set():
                    log.error("%d audit records could not be written, and are lost.", len(self._unwritten))
                    return
                await asyncio.sleep(_RETRY_SECONDS)
                self._waiting.set()
            elif not self._closing.is_set():
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._closing.wait(), BATCH_SECONDS)

    async def _write(self) -> bool:
        batch, prunes = list(self._unwritten), time.monotonic() >= self._prune_at
        try:
            await self._bundle.run(
                self._add, batch, datetime.now(UTC) - self._retention if prunes and self._retention else None
            )
        except Exception as error:
            self._bundle.gateway.warn(f"The audit record cannot be written, and is kept in memory meanwhile. {error}")
            return False
        del self._unwritten[: len(batch)]
        if prunes:
            self._bundle.mark_configured()
            self._prune_at = time.monotonic() + _PRUNE_SECONDS
        return True


def _is_free_text(call: Call) -> bool:
    """Whether the name may hold any user's secret. None may hide that of a real tool, or of a resource that all see."""
    entry = call.entry
    if entry.kind == "resource":
        return entry.private or not entry.listed or "uriTemplate" in entry.definition
    return entry.kind == "tool" and entry.name not in call.gateway.catalog


def _storable(text: str) -> str:
    """Bounded, and fit for any database: one record that cannot be stored would hold up all."""
    text = text.encode("utf-8", "backslashreplace").decode().replace("\0", "\\x00")
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}… ({len(text)} characters)"


def _masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: "***" if _SECRET_FIELD.search(key) else _masked(item) for key, item in value.items()}
    if isinstance(value, str) and _HOLDS_FIELDS.match(value):  # a wrapper's inner arguments, or a result's text
        with contextlib.suppress(ValueError, RecursionError):
            return _masked(json.loads(value))
    return [_masked(item) for item in value] if isinstance(value, list) else value
