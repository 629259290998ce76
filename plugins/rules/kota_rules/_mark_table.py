"""The marks of a caller that opens no session on HTTP, in the database. So they hold on every replica."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from kota_core import Caller
from kota_storage import Database

if TYPE_CHECKING:
    from alembic.operations import Operations

IDLE = timedelta(minutes=30)
_TOUCH = timedelta(minutes=1)


def _create_tables(op: "Operations") -> None:
    import sqlalchemy as sa

    op.create_table(
        "rules_marks",
        sa.Column("caller", sa.Text, primary_key=True),
        sa.Column("mark", sa.Text, primary_key=True),
        sa.Column("user", sa.Text),
        sa.Column("seen", sa.DateTime(timezone=True), nullable=False),
    )


MIGRATIONS = [_create_tables]


class MarkTable:
    """Its methods block."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def visit(self, caller: Caller) -> set[str]:
        """The caller's marks, which now last for another `IDLE`."""
        if not self._database.is_used():
            return set()
        now = datetime.now(UTC)
        with self._database.read() as tx:
            table = tx.tables["rules_marks"]
            own = (table.c.caller == caller.identity) & (table.c.seen > now - IDLE - _TOUCH)
            rows = tx.rows(table.select().where(own))
        if any(row["seen"] < now - _TOUCH for row in rows):
            with self._database.write() as tx:
                tx.connection.execute(table.update().where(own).values(seen=now))
        return {row["mark"] for row in rows}

    def add(self, caller: Caller, marks: set[str]) -> None:
        now = datetime.now(UTC)
        with self._database.write() as tx:
            table = tx.tables["rules_marks"]
            again = (table.c.caller == caller.identity) & table.c.mark.in_(marks)
            tx.connection.execute(table.delete().where(again | (table.c.seen <= now - IDLE - _TOUCH)))
            rows = [{"caller": caller.identity, "mark": mark, "user": caller.user, "seen": now} for mark in marks]
            tx.connection.execute(table.insert(), rows)

    def forget(self, user: str) -> None:
        if self._database.is_used():
            with self._database.write() as tx:
                tx.connection.execute(tx.tables["rules_marks"].delete().filter_by(user=user))
