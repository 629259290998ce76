"""Joins a phone's report with the state of the other bundles."""

import asyncio
import datetime as dt
import json
import logging
from typing import Any

import kota_core
from kota_dates import Clock
from kota_storage import Database, Limit, Offset, Row

log = logging.getLogger("kota.context_snapshot")


class Snapshots:
    def __init__(self, bundle: kota_core.Bundle, database: Database, clock: Clock, deadline: float) -> None:
        self._bundle = bundle
        self._database = database
        self._clock = clock
        self._deadline = deadline

    def get_recent(self, limit: Limit = 5, offset: Offset = 0) -> Row:
        """Learn where the user is and what they are doing: their phone's latest snapshots, newest first."""
        with self._database.read() as tx:
            table = tx.tables["context_snapshot"]
            query = table.select().order_by(table.c.captured_at.desc(), table.c.id.desc())
            return tx.page("snapshots", query, limit, offset, self._show)

    async def capture(self, event: Row) -> None:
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

    def _show(self, row: Row) -> Row:
        state: Row = row["state"]
        return self._clock.show(row, "captured_at", "recorded_at") | state
