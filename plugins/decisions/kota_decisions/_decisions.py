"""The tools, section and suggestions of decisions."""

import datetime as dt
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import kota_core
from kota_dates import Clock
from kota_storage import Database, Limit, Offset, Row, Transaction, containing

Status = Literal["pending_execution", "executed", "deferred", "reversed"]
Title = Annotated[str, {"minLength": 1, "maxLength": 1000}]
OptionalTitle = Annotated[str | None, {"minLength": 1, "maxLength": 1000}]

SECTION_CAP = 10
_STALE_AFTER = dt.timedelta(days=7)
_CLEARABLE = ("description", "context", "decided_by", "notes")


class Decisions:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock

    def create(
        self,
        title: Title,
        description: str | None = None,
        context: Annotated[str | None, "Why it was decided"] = None,
        decided_by: str | None = None,
        status: Status = "pending_execution",
    ) -> Row:
        """Record a decision when the user makes one. It stays pending until its status is updated."""
        values = {"title": title, "description": description, "context": context, "decided_by": decided_by}
        with self._database.write() as tx:
            row = tx.insert(tx.tables["decisions"], values | {"status": status, "created_at": self._clock.now()})
        return self._clock.show(row)

    def search(self, query: str = "", status: Status | None = None, limit: Limit = 50, offset: Offset = 0) -> Row:
        """Look up what was decided and why, newest first. Every word of the query must occur."""
        with self._database.read() as tx:
            table = tx.tables["decisions"]
            found = table.select().where(containing(query, table.c.title, *(table.c[field] for field in _CLEARABLE)))
            if status:
                found = found.where(table.c.status == status)
            return tx.page("decisions", found.order_by(table.c.id.desc()), limit, offset, self._clock.show)

    def update(
        self,
        call: kota_core.Call,
        decision_id: int,
        status: Status | None = None,
        notes: str | None = None,
        title: OptionalTitle = None,
        description: str | None = None,
        context: str | None = None,
        decided_by: str | None = None,
    ) -> Row:
        """Mark a decision executed, deferred or reversed, or edit it. null clears a text."""
        changes = {field: call.arguments[field] for field in _CLEARABLE if field in call.arguments}
        changes |= {field: value for field, value in (("status", status), ("title", title)) if value}
        with self._database.write() as tx:
            row = tx.update(tx.tables["decisions"], decision_id, changes | {"updated_at": self._clock.now()})
        return self._clock.show(row)

    def list_pending(self, limit: Limit = 50, offset: Offset = 0) -> Row:
        """See the decisions that are not yet carried out, oldest first."""
        with self._database.read() as tx:
            return tx.page("decisions", _pending(tx), limit, offset, self._clock.show)

    def delete(self, decision_id: int) -> Row:
        """Erase a decision recorded by mistake. If it was undone, set its status to reversed instead."""
        with self._database.write() as tx:
            return {"deleted": self._clock.show(tx.delete(tx.tables["decisions"], decision_id))}

    def section(self) -> list[Row]:
        with self._database.read() as tx:
            rows = tx.rows(_pending(tx).limit(SECTION_CAP + 1))
        return [self._clock.show(row, "id", "title", "status", "created_at") for row in rows]

    def suggest(self, limit: int, offset: int) -> Iterator[Row]:
        now = self._clock.now()
        with self._database.read() as tx:
            stale = _pending(tx).where(tx.tables["decisions"].c.created_at < now - _STALE_AFTER)
            rows = tx.rows(stale.limit(limit).offset(offset))
        for row in rows:
            yield {
                "id": f"decision-stale:{row['id']}",
                "priority": "medium",
                "title": f"Pending for {(now - row['created_at']).days} days: {row['title']}",
                "short_title": f"Decision {row['id']} has been pending for {(now - row['created_at']).days} days",
                "action": "Carry it out, defer it or reverse it, then call decisions_update.",
            }


def _pending(tx: Transaction) -> Any:
    table = tx.tables["decisions"]
    return table.select().where(table.c.status == "pending_execution").order_by(table.c.created_at, table.c.id)
