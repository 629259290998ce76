"""The tools of the daily log."""

from typing import Annotated, Any

import kota_core
from kota_dates import Clock
from kota_storage import Database, Limit, Offset, Row, Transaction

from ._log import Entry, Log, add_up, extend

Template = Annotated[dict[str, Any] | None, "daily_get_template, filled in"]
Totals = Annotated[dict[str, Any] | None, "Figures that override the sums of the entries"]

_EXAMPLE = {"name": "Porridge", "meal": "breakfast", "time": "07:45", "macros": {"calories": 310, "protein_g": 11}}


class Daily:
    def __init__(self, database: Database, clock: Clock, template: dict[str, Any]) -> None:
        self._database = database
        self._clock = clock
        self._template = template

    def get_template(self, date: str = "today", includeExamples: bool = False) -> Row:
        """Get the user's blank checklist for a day, to fill in before logging it."""
        blank = {"date": self._clock.read_date(date, "date", "past").isoformat(), "template": self._template}
        return blank | ({"example_entries": [_EXAMPLE]} if includeExamples else {})

    def log_day(
        self,
        date: str,
        entries: list[Entry] | None = None,
        template: Template = None,
        summary: str | None = None,
        notes: str | list[str] | None = None,
        totals: Totals = None,
        rawText: str | None = None,
        metadata: dict[str, Any] | None = None,
        timezone: str | None = None,
    ) -> Row:
        """Write a whole day's food, supplements and activity, replacing any log of that date."""
        fields = {"template": template, "summary": summary, "totals": totals, "rawText": rawText}
        log = _log_of(entries, notes, fields | {"metadata": metadata, "timezone": timezone})
        return self._save(date, log, keep=False)

    def append_entries(
        self,
        date: str,
        entries: list[Entry] | None = None,
        template: Template = None,
        summary: str | None = None,
        notes: str | list[str] | None = None,
        totals: Totals = None,
        rawText: str | None = None,
        metadata: dict[str, Any] | None = None,
        timezone: str | None = None,
    ) -> Row:
        """Add a meal, supplement, activity or note to a day's log, as the user mentions it."""
        fields = {"template": template, "summary": summary, "totals": totals, "rawText": rawText}
        log = _log_of(entries, notes, fields | {"metadata": metadata, "timezone": timezone})
        return self._save(date, log, keep=True)

    def get_day(self, date: str) -> Row:
        """Read what the user ate, took and did on one day, with totals."""
        with self._database.read() as tx:
            row = self._require(tx, date)
        return {**self._clock.show(row, "date", "updated_at"), **row["log"], "totals": _totals(row["log"])}

    def list_days(self, limit: Limit = 31, offset: Offset = 0) -> Row:
        """Compare days: the logged dates with their totals, newest first."""
        with self._database.read() as tx:
            table = tx.tables["daily"]
            return tx.page("days", table.select().order_by(table.c.date.desc()), limit, offset, self._digest)

    def delete_day(self, date: str) -> Row:
        """Erase a day's whole log, when the user asks."""
        with self._database.write() as tx:
            row, table = self._require(tx, date), tx.tables["daily"]
            tx.connection.execute(table.delete().where(table.c.date == row["date"]))
        return {"deleted": self._digest(row)}

    def _save(self, date: str, log: Log, *, keep: bool) -> Row:
        day = self._clock.read_date(date, "date", "past")
        with self._database.write() as tx:
            table = tx.tables["daily"]
            for old in tx.rows(table.delete().where(table.c.date == day).returning(table)):
                log = extend(old["log"], log) if keep else log
            return self._digest(tx.insert(table, {"date": day, "log": log, "updated_at": self._clock.now()}))

    def _require(self, tx: Transaction, date: str) -> Row:
        day, table = self._clock.read_date(date, "date", "past"), tx.tables["daily"]
        if row := tx.first(table.select().where(table.c.date == day)):
            return row
        raise kota_core.ToolError(f"Not found: nothing is logged for {day}. daily_list_days gives the dates.")

    def _digest(self, row: Row) -> Row:
        counts = {"entry_count": len(row["log"]["entries"]), "totals": _totals(row["log"])}
        return self._clock.show(row, "date", "updated_at") | counts


def _log_of(entries: list[Entry] | None, notes: str | list[str] | None, fields: Row) -> Log:
    log = {field: value for field, value in fields.items() if value}
    if notes:
        log["notes"] = [notes] if isinstance(notes, str) else notes
    if not entries and not log:
        raise kota_core.ToolError("There is nothing to log. Give entries, a template, a summary or notes.")
    return log | {"entries": [{"category": "food", **entry} for entry in entries or ()]}


def _totals(log: Log) -> Log:
    return extend(add_up(log["entries"]), log.get("totals", {}))
