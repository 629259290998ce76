"""The table of calls."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from kota_storage import Database, Row

if TYPE_CHECKING:
    from alembic.operations import Operations


def _create_tables(op: "Operations") -> None:
    import sqlalchemy as sa

    op.create_table(
        "audit_calls",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("caller", sa.Text, nullable=False),
        sa.Column("method", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("via", sa.Text),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Column("duration_ms", sa.Float, nullable=False),
        sa.Column("arguments", sa.Text),
    )
    op.create_index("audit_by_time", "audit_calls", ["at"])


MIGRATIONS = [_create_tables]


class AuditStore:
    """Its methods block."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, records: Sequence[Row], delete_before: datetime | None) -> None:
        with self._database.write() as tx:
            calls = tx.tables["audit_calls"]
            tx.connection.execute(calls.insert(), records)
            if delete_before:
                tx.connection.execute(calls.delete().where(calls.c.at < delete_before))

    def latest(self, limit: int, since: datetime | None, globs: dict[str, str]) -> list[Row]:
        """The last records whose columns match these globs, oldest first."""
        if not self._database.is_used():
            return []
        with self._database.read() as tx:
            calls = tx.tables["audit_calls"]
            query = calls.select().where(calls.c.at >= since) if since else calls.select()
            for column, glob in globs.items():
                like = "".join({"*": "%", "?": "_"}.get(c, f"/{c}" if c in "%_/" else c) for c in glob)
                query = query.where(calls.c[column].like(like, escape="/"))
            return tx.rows(query.order_by(calls.c.at.desc(), calls.c.id.desc()).limit(limit))[::-1]
