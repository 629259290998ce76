"""The tools, sections and suggestions of delegations."""

import builtins
import datetime as dt
from collections.abc import Iterator
from typing import Annotated, Any, Literal, get_args

import kota_core
from kota_dates import Clock
from kota_storage import Database, Limit, Offset, Row, Transaction, containing

Status = Literal["active", "completed", "cancelled"]
Priority = Literal["critical", "high", "medium", "low"]
Name = Annotated[str, {"minLength": 1, "maxLength": 1000}]
OptionalName = Annotated[str | None, {"minLength": 1, "maxLength": 1000}]

SECTION_CAP = 10
_PRIORITIES = get_args(Priority)
_DUE_SOON = dt.timedelta(days=3)


class Delegations:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock

    def create(
        self,
        task: Name,
        delegated_to: Name,
        due_date: str | None = None,
        priority: Priority = "medium",
        description: str | None = None,
    ) -> Row:
        """Track work that the user has handed to someone else, so that it is followed up."""
        values = {"task": task, "delegated_to": delegated_to, "description": description, "status": "active"}
        values_read = self._read({"due_date": due_date, "priority": priority})
        with self._database.write() as tx:
            row = tx.insert(tx.tables["delegations"], values | values_read | {"created_at": self._clock.now()})
        return self._show(row)

    def update(
        self,
        call: kota_core.Call,
        delegation_id: int,
        status: Status | None = None,
        notes: str | None = None,
        task: OptionalName = None,
        delegated_to: OptionalName = None,
        due_date: str | None = None,
        priority: Priority | None = None,
        description: str | None = None,
    ) -> Row:
        """Complete, cancel, reschedule or edit a delegation. null clears due_date, notes or description."""
        optional = {"due_date": due_date, "notes": notes, "description": description}
        required = {"status": status, "task": task, "delegated_to": delegated_to, "priority": priority}
        changes = self._read(
            {field: value for field, value in optional.items() if field in call.arguments}
            | {field: value for field, value in required.items() if value}
        )
        with self._database.write() as tx:
            row = tx.update(tx.tables["delegations"], delegation_id, changes | {"updated_at": self._clock.now()})
        return self._show(row)

    def delete(self, delegation_id: int) -> Row:
        """Erase a delegation made by mistake. To close one, update its status instead."""
        with self._database.write() as tx:
            return {"deleted": self._show(tx.delete(tx.tables["delegations"], delegation_id))}

    def check_overdue(self, limit: Limit = 50, offset: Offset = 0) -> Row:
        """Find whom to chase: active delegations past their due date, the longest overdue first."""
        with self._database.read() as tx:
            query = _active(tx).where(tx.tables["delegations"].c.due_date < self._clock.today())
            return tx.page("delegations", query, limit, offset, self._show)

    def pending_section(self) -> builtins.list[Row]:
        """Without the overdue ones, which have a section of their own."""
        with self._database.read() as tx:
            due, query = tx.tables["delegations"].c.due_date, _active(tx).limit(SECTION_CAP + 1)
            # Two look-ups that the index serves, where one would read every overdue row.
            rows = tx.rows(query.where(due >= self._clock.today())) + tx.rows(query.where(due.is_(None)))
        return [_only(self._show(row), "id", "task", "due_date", "delegated_to") for row in rows]

    def overdue_section(self) -> builtins.list[Row]:
        rows = self.check_overdue(limit=SECTION_CAP + 1)["delegations"]
        return [_only(row, "id", "task", "due_date", "days_overdue", "delegated_to") for row in rows]

    def suggest(self, limit: int, offset: int) -> Iterator[Row]:
        today = self._clock.today()
        with self._database.read() as tx:
            query = _active(tx).where(tx.tables["delegations"].c.due_date <= today + _DUE_SOON)
            rows = tx.rows(query.limit(limit).offset(offset))
        for row in rows:
            overdue = row["due_date"] < today
            yield {
                "id": f"delegation-{'overdue' if overdue else 'due'}:{row['id']}",
                "priority": "high",
                "title": f"{'Overdue since' if overdue else 'Due'} {row['due_date']}: {row['task']}",
                "short_title": f"Follow up delegation {row['id']}",
                "action": f"Ask {row['delegated_to']} how it stands, then call delegations_update.",
            }

    def list(
        self, status: Status | None = None, delegated_to: str | None = None, limit: Limit = 50, offset: Offset = 0
    ) -> Row:
        """See what the user is waiting on from others, the soonest due first."""
        with self._database.read() as tx:
            table = tx.tables["delegations"]
            query = _by_urgency(tx).where(containing(delegated_to or "", table.c.delegated_to))
            if status:
                query = query.where(table.c.status == status)
            return tx.page("delegations", query, limit, offset, self._show)

    def _read(self, fields: Row) -> Row:
        read = dict(fields)
        if "due_date" in fields:
            read["due_date"] = self._clock.read_date(fields["due_date"], "due_date") if fields["due_date"] else None
        if "priority" in fields:
            read["priority"] = _PRIORITIES.index(fields["priority"])
        return read

    def _show(self, row: Row) -> Row:
        shown = self._clock.show(row) | {"priority": _PRIORITIES[row["priority"]]}
        if row["status"] == "active" and row["due_date"] and (late := (self._clock.today() - row["due_date"]).days) > 0:
            shown["days_overdue"] = late
        return shown


def _by_urgency(tx: Transaction) -> Any:
    table = tx.tables["delegations"]
    return table.select().order_by(table.c.due_date.nulls_last(), table.c.priority, table.c.id)


def _active(tx: Transaction) -> Any:
    return _by_urgency(tx).where(tx.tables["delegations"].c.status == "active")


def _only(row: Row, *fields: str) -> Row:
    return {field: row.get(field) for field in fields}
