"""Joins a phone's report with the state of the other bundles."""

import asyncio
import datetime as dt
import json
import logging
from functools import cache, partial
from typing import Any

import kota_core
from kota_dates import Clock
from kota_storage import Database, Limit, Offset, Row

log = logging.getLogger("kota.context_snapshot")

_OWN_PARTS = ("ios", "errors", "timestamp")


class Snapshots:
    def __init__(self, bundle: kota_core.Bundle, database: Database, clock: Clock, deadline: float) -> None:
        self._bundle = bundle
        self._database = database
        self._clock = clock
        self._deadline = deadline

    def get_recent(self, call: kota_core.Call, limit: Limit = 5, offset: Offset = 0) -> Row:
        """Learn where the user is and what they are doing: their phone's latest snapshots, newest first."""
        sight = _Sight(call, is_anothers=call.caller.user != self._bundle.user)
        with self._database.read() as tx:
            table = tx.tables["context_snapshot"]
            query = table.select().order_by(table.c.captured_at.desc(), table.c.id.desc())
            return tx.page("snapshots", query, limit, offset, partial(self._show, sight))

    async def capture(self, event: Row) -> None:
        with kota_core.acting_as(self._bundle.user):  # a snapshot that the team shares must hold nothing of a user's
            await self._capture(event)

    async def _capture(self, event: Row) -> None:
        report = dict(event["payload"]) if isinstance(event["payload"], dict) else {"payload": event["payload"]}
        errors = {}
        try:
            captured_at = self._read_time(report.pop("timestamp", None)) or event["received_at"]
        except kota_core.ToolError as error:
            captured_at, errors["timestamp"] = event["received_at"], f"{error} The time of arrival was used."
        phone = {field: report.pop(field) for field in ("location", "weather") if field in report}
        state = {"ios": phone | ({"extras": report} if report else {})}

        contributors = self._bundle.gateway.collect("kota_snapshot_contributors")
        asked = (self._ask(contribute, captured_at) for _, contribute in contributors)
        for (name, _), outcome in zip(contributors, await asyncio.gather(*asked, return_exceptions=True), strict=True):
            if isinstance(outcome, BaseException):
                errors[name] = self._explain(name, outcome)
            elif outcome is not None:
                state.setdefault(name, outcome)
        await self._bundle.run(self._save, event, captured_at, state | ({"errors": errors} if errors else {}))

    def _read_time(self, timestamp: Any) -> dt.datetime | None:
        if timestamp is None:
            return None
        moment = self._clock.read_moment(str(timestamp), "timestamp", "past")
        if not isinstance(moment, dt.datetime):
            raise kota_core.ToolError(f"timestamp: {timestamp!r} has no time of day.")
        return moment

    async def _ask(self, contribute: Any, moment: dt.datetime) -> Any:
        value = await asyncio.wait_for(self._bundle.run(contribute, moment), self._deadline)
        return json.loads(kota_core.encode_json(value))

    def _explain(self, name: str, error: BaseException) -> str:
        if isinstance(error, TimeoutError):
            return f"No answer in {self._deadline:g} s."
        log.warning("The snapshot contributor %s failed", name, exc_info=error)
        cause = str(error) if isinstance(error, kota_core.KotaError) else f"It failed with {type(error).__name__}."
        return self._bundle.gateway.secrets.redact(cause)

    def _save(self, event: Row, captured_at: dt.datetime, state: Row) -> None:
        identity = {"event_id": event["id"], "recorded_at": event["received_at"]}
        with self._database.write() as tx:
            table = tx.tables["context_snapshot"]
            if not tx.first(table.select().filter_by(**identity)):
                tx.insert(table, identity | {"captured_at": captured_at, "state": state})

    def _show(self, sight: "_Sight", row: Row) -> Row:
        return self._clock.show(row, "captured_at", "recorded_at") | sight.of(row["state"])


class _Sight:
    """What one caller may see of a snapshot: the phone's report, and the parts of the bundles that it may read."""

    def __init__(self, call: kota_core.Call, *, is_anothers: bool) -> None:
        def may_read(bundle: str) -> bool:
            is_private = is_anothers and bundle not in call.gateway.shared_bundles
            return not is_private and call.gateway.gate.may_read(bundle, call.caller)

        self._may_read = cache(may_read)
        self._sources = {tool.source for tool in call.gateway.catalog.values()}

    def of(self, state: Row) -> Row:
        seen = {part: self._items(value) for part, value in state.items() if self._shows(part)}
        errors = {part: error for part, error in seen.pop("errors", {}).items() if self._shows(part)}
        return seen | ({"errors": errors} if errors else {})

    def _shows(self, part: str) -> bool:
        return part in _OWN_PARTS or self._may_read(part)

    def _items(self, value: Any) -> Any:
        """An agenda's events may have come from further bundles."""
        return list(filter(self._shows_event, value)) if isinstance(value, list) else value

    def _shows_event(self, event: Any) -> bool:
        calendar = str(event.get("calendar")) if isinstance(event, dict) else None
        return calendar not in self._sources or self._may_read(calendar)
