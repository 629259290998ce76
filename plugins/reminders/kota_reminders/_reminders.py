"""The tools and section of reminders."""

import builtins
import datetime as dt
from typing import Annotated, Literal

import kota_core
from kota_dates import Clock
from kota_storage import Database, Limit, Offset, Row, containing

from ._repeats import read_repeat

Name = Annotated[str, {"minLength": 1, "maxLength": 1000}]
OptionalName = Annotated[str | None, {"minLength": 1, "maxLength": 1000}]
Due = Annotated[str | None, "A date, with a time or without"]
Rule = Annotated[str | None, "Like daily, monthly, weekdays, every 2 weeks or every Monday", {"maxLength": 200}]
Priority = Annotated[Literal["high", "medium", "low"] | int | None, {"minimum": 0, "maximum": 9}]

SECTION_CAP = 10
_PRIORITIES = ("high", "medium", "low", None)
# Apple's Reminders and iCalendar count from 1, the highest, to 9; 0 is none.
_NUMBERED = (None, "high", "high", "high", "medium", "medium", "low", "low", "low", "low")
_NEVER = dt.datetime(9000, 1, 1, tzinfo=dt.UTC)


class Reminders:
    def __init__(self, database: Database, clock: Clock, days_ahead: int) -> None:
        self._database = database
        self._clock = clock
        self._ahead = dt.timedelta(days_ahead)

    def create(
        self,
        title: Name,
        due_date: Due = None,
        list_name: Name = "Reminders",
        priority: Priority = None,
        notes: str | None = None,
        repeat: Rule = None,
    ) -> Row:
        """Add something that the user must do, once or repeatedly. Their briefing shows it; no alarm rings."""
        values = {
            "title": title,
            "list_name": list_name.strip(),
            "priority": _rank(priority),
            "notes": notes,
            "completed": False,
            "created_at": self._clock.now(),
        }
        values |= self._schedule(self._read_due(due_date), repeat)
        with self._database.write() as tx:
            return self._show(tx.insert(tx.tables["reminders"], values))

    def update(
        self,
        call: kota_core.Call,
        reminder_id: int,
        title: OptionalName = None,
        due_date: Due = None,
        list_name: OptionalName = None,
        priority: Priority = None,
        notes: str | None = None,
        repeat: Rule = None,
        completed: Annotated[bool | None, "false reopens it; true closes it, even if it repeats"] = None,
    ) -> Row:
        """Edit, reschedule or reopen a reminder. null clears due_date, priority, notes or repeat."""
        given = call.arguments
        clearable = {"priority": _rank(priority), "notes": notes}
        required = {"title": title, "list_name": list_name and list_name.strip(), "completed": completed}
        changes: Row = {field: value for field, value in clearable.items() if field in given}
        changes |= {field: value for field, value in required.items() if value is not None}
        with self._database.write() as tx:
            table = tx.tables["reminders"]
            row = tx.require(table, reminder_id)
            old_due = row["due_at"] or row["due_date"]
            due = self._read_due(due_date) if "due_date" in given else old_due
            if "repeat" in given:
                repeat = str(read_repeat(repeat)) if repeat else None
            elif due:
                repeat = row["repeat"]
            # What is sent back unchanged must not move the start of a repeat.
            if (due, repeat) != (old_due, row["repeat"]):
                changes |= self._schedule(due, repeat)
            if completed is not None and completed != row["completed"]:
                changes["completed_at"] = self._clock.now() if completed else None
            return self._show(tx.update(table, reminder_id, changes) if changes else row)

    def snooze(
        self, reminder_id: int, until: Annotated[str, "A date or a time, like Friday or in 2 hours"] = "tomorrow"
    ) -> Row:
        """Put off a reminder, and keep it out of the briefing until then. Its later repeats do not move."""
        moment = self._clock.read_moment(until, "until")
        if (wakes := self._clock.start_of(moment)) <= self._clock.now():
            raise kota_core.ToolError(f"until: {self._clock.write(moment)} is not in the future. Give a later time.")
        with self._database.write() as tx:
            table = tx.tables["reminders"]
            row = tx.require(table, reminder_id)
            if row["completed"]:
                raise kota_core.ToolError(f"Reminder {reminder_id} is completed. Reopen it with reminders_update.")
            stays_due = wakes < row["due_order"] < _NEVER
            changes = ({} if stays_due else self._due_on(moment)) | {"snoozed_until": wakes}
            return self._show(tx.update(table, reminder_id, changes))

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
        """Tick off a reminder that the user has done. One that repeats moves to its next date instead."""
        with self._database.write() as tx:
            table = tx.tables["reminders"]
            row = tx.require(table, reminder_id)
            if not row["completed"]:
                changes = self._due_on(self._next_due(row)) if row["repeat"] else {"completed": True}
                row = tx.update(table, reminder_id, changes | {"completed_at": self._clock.now()})
            return self._show(row)

    def delete(self, reminder_id: int) -> Row:
        """Erase a reminder that is no longer wanted. If it was done, complete it instead."""
        with self._database.write() as tx:
            return {"deleted": self._show(tx.delete(tx.tables["reminders"], reminder_id))}

    def section(self) -> builtins.list[Row]:
        horizon = self._clock.end_of(self._clock.today() + self._ahead)
        with self._database.read() as tx:
            table = tx.tables["reminders"]
            is_awake = table.c.snoozed_until.is_(None) | (table.c.snoozed_until <= self._clock.now())
            query = table.select().where(table.c.completed == False, is_awake)  # noqa: E712 - so that the index serves
            query = query.order_by(table.c.due_order, table.c.priority, table.c.id).limit(SECTION_CAP + 1)
            # Two look-ups, where one would read all that is due later.
            rows = tx.rows(query.where(table.c.due_order <= horizon))
            rows += tx.rows(query.where(table.c.due_order == _NEVER))
        return [{field: row.get(field) for field in ("id", "title", "due_date")} for row in map(self._show, rows)]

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

    def _read_due(self, text: str | None) -> dt.date | None:
        return self._clock.read_moment(text, "due_date") if text else None

    def _due_on(self, due: dt.date | None) -> Row:
        has_time = isinstance(due, dt.datetime)
        return {
            "due_at": due if has_time else None,
            "due_date": None if has_time else due,
            "due_order": self._clock.end_of(due) if due else _NEVER,
            "snoozed_until": None,
        }

    def _schedule(self, due: dt.date | None, repeat: str | None) -> Row:
        if not repeat:
            return self._due_on(due) | {"repeat": None, "repeats_from": None}
        rule = read_repeat(repeat)
        due = due or next(rule.days(self._clock.today()))
        first = due.astimezone(self._clock.zone).replace(tzinfo=None) if isinstance(due, dt.datetime) else due
        return self._due_on(due) | {"repeat": str(rule), "repeats_from": first.isoformat()}

    def _next_due(self, row: Row) -> dt.date:
        """The first that lies after both this one and the present, so that missed ones do not pile up."""
        day, _, time = row["repeats_from"].partition("T")
        dues = read_repeat(row["repeat"]).days(dt.date.fromisoformat(day))
        if time:
            dues = (dt.datetime.combine(each, dt.time.fromisoformat(time), self._clock.zone) for each in dues)
        after = max(self._clock.start_of(row["due_at"] or row["due_date"]), self._clock.now())
        return next(due for due in dues if self._clock.start_of(due).timestamp() > after.timestamp())

    def _show(self, row: Row) -> Row:
        readable = {"priority": _PRIORITIES[row["priority"]], "due_date": row["due_at"] or row["due_date"]}
        if row["completed"] or (row["snoozed_until"] and row["snoozed_until"] <= self._clock.now()):
            readable["snoozed_until"] = None
        return self._clock.show(row | readable | {"due_at": None, "due_order": None, "repeats_from": None})


def _rank(priority: str | int | None) -> int:
    return _PRIORITIES.index(_NUMBERED[priority] if isinstance(priority, int) else priority)
