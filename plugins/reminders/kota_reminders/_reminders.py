"""The tools and section of reminders."""

import datetime as dt
from typing import Annotated, Literal

from kota_dates import Clock
from kota_storage import Database, Limit, Offset, Row, containing

Name = Annotated[str, {"minLength": 1, "maxLength": 1000}]
Priority = Annotated[Literal["high", "medium", "low"] | int | None, {"minimum": 0, "maximum": 9}]

SECTION_CAP = 10
_PRIORITIES = ("high", "medium", "low", None)
# Apple's Reminders and iCalendar count from 1, the highest, to 9; 0 is none.
_NUMBERED = (None, "high", "high", "high", "medium", "medium", "low", "low", "low", "low")
_NEVER = dt.datetime(9000, 1, 1, tzinfo=dt.UTC)


class Reminders:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock

    def create(
        self,
        title: Name,
        due_date: Annotated[str | None, "A date, with a time or without"] = None,
        list_name: Name = "Reminders",
        priority: Priority = None,
        notes: str | None = None,
    ) -> Row:
        """Add something that the user must do. It shows in their briefing until completed; no alarm rings."""
        due = self._clock.read_moment(due_date, "due_date") if due_date else None
        values = {
            "title": title,
            "list_name": list_name.strip(),
            "priority": _PRIORITIES.index(_NUMBERED[priority] if isinstance(priority, int) else priority),
            "notes": notes,
            "due_at" if isinstance(due, dt.datetime) else "due_date": due,
            "due_order": self._clock.end_of(due) if due else _NEVER,
            "completed": False,
            "created_at": self._clock.now(),
        }
        with self._database.write() as tx:
            return self._show(tx.insert(tx.tables["reminders"], values))

    def list_lists(self, limit: Limit = 50, offset: Offset = 0) -> Row:
        """See the user's reminder lists, and how many reminders are open in each."""
        import sqlalchemy as sa

        with self._database.read() as tx:
            table = tx.tables["reminders"]
            name = sa.func.lower(table.c.list_name)
            query = sa.select(
                sa.func.min(table.c.list_name).label("name"),
                sa.func.count().filter(~table.c.completed).label("open"),
                sa.func.count().label("total"),
            )
            return tx.page("lists", query.group_by(name).order_by(name), limit, offset, dict)

    def search(self, query: Name, include_completed: bool = False, limit: Limit = 50, offset: Offset = 0) -> Row:
        """Find reminders by words in their title or notes."""
        return self._page(query, None, None if include_completed else False, limit, offset)

    def complete(self, reminder_id: int) -> Row:
        """Tick off a reminder that the user has done."""
        with self._database.write() as tx:
            table = tx.tables["reminders"]
            completed_at = tx.require(table, reminder_id)["completed_at"] or self._clock.now()
            return self._show(tx.update(table, reminder_id, {"completed": True, "completed_at": completed_at}))

    def delete(self, reminder_id: int) -> Row:
        """Erase a reminder that is no longer wanted. If it was done, complete it instead."""
        with self._database.write() as tx:
            return {"deleted": self._show(tx.delete(tx.tables["reminders"], reminder_id))}

    def section(self) -> list[Row]:
        rows = self.list(limit=SECTION_CAP + 1)["reminders"]
        return [{field: row.get(field) for field in ("id", "title", "due_date")} for row in rows]

    def list(
        self,
        list_name: str | None = None,
        completed: Annotated[bool | None, "null for all"] = False,
        limit: Limit = 50,
        offset: Offset = 0,
    ) -> Row:
        """See what the user has to do, the soonest due first."""
        return self._page("", list_name, completed, limit, offset)

    def _page(self, words: str, list_name: str | None, completed: bool | None, limit: int, offset: int) -> Row:
        import sqlalchemy as sa

        with self._database.read() as tx:
            table = tx.tables["reminders"]
            query = table.select().where(containing(words, table.c.title, table.c.notes))
            if list_name:
                query = query.where(sa.func.lower(table.c.list_name) == sa.func.lower(list_name.strip()))
            if completed is not None:
                query = query.where(table.c.completed == completed)
            query = query.order_by(table.c.due_order, table.c.priority, table.c.id)
            return tx.page("reminders", query, limit, offset, self._show)

    def _show(self, row: Row) -> Row:
        readable = {"priority": _PRIORITIES[row["priority"]], "due_date": row["due_at"] or row["due_date"]}
        return self._clock.show(row | readable | {"due_at": None, "due_order": None})
