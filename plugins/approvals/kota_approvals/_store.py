"""The table of questions. It is how every gateway, replica and command on one database meets the others."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from kota_core import Refusal
from kota_storage import Database, Row, Transaction

if TYPE_CHECKING:
    import sqlalchemy as sa
    from alembic.operations import Operations

MOST_WAITING = 100
_LONGEST_SESSION = timedelta(hours=24)


def _create_tables(op: "Operations") -> None:
    import sqlalchemy as sa

    required = ("digest", "session", "caller", "tool", "arguments", "rule", "machine", "state")
    optional = ("user", "client", "folder", "allow_code", "deny_code", "answered_by", "reason")
    op.create_table(
        "approvals_questions",
        sa.Column("id", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in required),
        *(sa.Column(name, sa.Text) for name in optional),
        sa.Column("for_admin", sa.Boolean, nullable=False),
        sa.Column("holder", sa.BigInteger),  # the process with which its session ends
        sa.Column("barred", sa.Text, nullable=False),  # those whose descendants may not answer
        sa.Column("asked_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
    )


MIGRATIONS = [_create_tables]


class Questions:
    """Its methods block. A question's `state` is `waiting`, `allowed`, `allowed for the session` or `denied`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def ask(self, question: Row) -> Row:
        """The one that the same call has left, or else this one."""
        with self._database.write() as tx:
            table = _table(tx)
            tx.connection.execute(table.delete().where(~_is_live(table)))
            if found := tx.first(table.select().filter_by(digest=question["digest"])):
                return found
            own = tx.rows(
                table.select().with_only_columns(table.c.session).filter_by(user=question["user"], state="waiting")
            )
            of_session = sum(row["session"] == question["session"] for row in own)
            if of_session >= MOST_WAITING or len(own) >= 5 * MOST_WAITING:
                raise Refusal(f"{question['tool']} was not run: too many calls wait for a yes already.")
            return tx.insert(table, question)

    def states(self, ids: Collection[str]) -> dict[str, str]:
        with self._database.read() as tx:
            table = _table(tx)
            query = table.select().with_only_columns(table.c.id, table.c.state)
            return {row["id"]: row["state"] for row in tx.rows(query.where(table.c.id.in_(ids), _is_live(table)))}

    def take_answer(self, question_id: str) -> Row | None:
        """Only one taker gets it, unless it is for the session."""
        with self._database.write() as tx:
            table = _table(tx)
            row = tx.first(table.select().filter_by(id=question_id).where(table.c.state != "waiting", _is_live(table)))
            if row and row["state"] != "allowed for the session":
                tx.connection.execute(table.delete().filter_by(id=question_id))
            return row

    def waiting(self, **matching: Any) -> list[Row]:
        if not self._database.is_used():
            return []
        with self._database.read() as tx:
            table = _table(tx)
            query = table.select().filter_by(state="waiting", **matching).where(_is_live(table))
            return tx.rows(query.order_by(table.c.asked_at))

    def answer(self, question: Row, state: str, by: str, reason: str | None) -> bool:
        """False if it waits no more. The answer keeps for as long as the question would have waited."""
        patience = question["expires_at"] - question["asked_at"]
        until = datetime.now(UTC) + (_LONGEST_SESSION if state == "allowed for the session" else patience)
        values = {"state": state, "answered_by": by, "reason": reason, "expires_at": until, "arguments": "{}"}
        with self._database.write() as tx:
            table = _table(tx)
            change = table.update().filter_by(id=question["id"], state="waiting").where(_is_live(table))
            return bool(tx.connection.execute(change.values(values)).rowcount)

    def withdraw(self, **matching: Any) -> None:
        if self._database.is_used():
            with self._database.write() as tx:
                tx.connection.execute(_table(tx).delete().filter_by(**matching))

    def remove_expired(self) -> None:
        with self._database.write() as tx:
            tx.connection.execute(_table(tx).delete().where(~_is_live(_table(tx))))


def _table(tx: Transaction) -> "sa.Table":
    return tx.tables["approvals_questions"]


def _is_live(table: "sa.Table") -> "sa.ColumnElement[bool]":
    return table.c.expires_at > datetime.now(UTC)
