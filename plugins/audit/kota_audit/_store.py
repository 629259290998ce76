"""The table of calls."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from kota_core import current_user, wire
from kota_storage import Database, Row

if TYPE_CHECKING:
    import sqlalchemy as sa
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


def _add_client_and_result(op: "Operations") -> None:
    import sqlalchemy as sa

    op.add_column("audit_calls", sa.Column("client", sa.Text))
    op.add_column("audit_calls", sa.Column("result_bytes", sa.BigInteger))
    op.add_column("audit_calls", sa.Column("result", sa.Text))


def _add_user(op: "Operations") -> None:
    import sqlalchemy as sa

    op.add_column("audit_calls", sa.Column("user", sa.Text))


MIGRATIONS = [_create_tables, _add_client_and_result, _add_user]
CHANGE_METHOD = "kota/change"
_LARGEST_ID = 2**63 - 1


class AuditStore:
    """Its methods block. While it works for a user, it finds only that user's records."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, records: Sequence[Row], delete_before: datetime | None) -> None:
        with self._database.write() as tx:
            calls = tx.tables["audit_calls"]
            tx.connection.execute(calls.insert(), records)
            if delete_before:
                tx.connection.execute(calls.delete().where(calls.c.at < delete_before))

    def latest(self, limit: int, since: datetime | None, globs: Mapping[str, str], after: int) -> list[Row]:
        """The last records whose columns match these globs, oldest first, without their results."""
        if not self._database.is_used():
            return []
        with self._database.read() as tx:
            calls = tx.tables["audit_calls"]
            query = calls.select().with_only_columns(*(column for column in calls.c if column.name != "result"))
            query = query.where(*_matching(calls, since, globs), *([calls.c.id > after] if after else []))
            return tx.rows(query.order_by(calls.c.at.desc(), calls.c.id.desc()).limit(limit))[::-1]

    def one(self, record_id: int) -> Row | None:
        if not self._database.is_used() or not 0 < record_id <= _LARGEST_ID:
            return None
        with self._database.read() as tx:
            calls = tx.tables["audit_calls"]
            return tx.first(calls.select().where(calls.c.id == record_id, *_visible(calls)))

    def forget(self, user: str) -> None:
        if self._database.is_used():
            with self._database.write() as tx:
                tx.connection.execute(tx.tables["audit_calls"].delete().filter_by(user=user))

    def users(self) -> list[str]:
        if not self._database.is_used():
            return []
        with self._database.read() as tx:
            calls = tx.tables["audit_calls"]
            query = calls.select().with_only_columns(calls.c.user).where(calls.c.user.is_not(None)).distinct()
            return [row["user"] for row in tx.rows(query)]

    def totals(self, since: datetime | None, globs: Mapping[str, str]) -> list[Row]:
        if not self._database.is_used():
            return []
        import sqlalchemy as sa

        with self._database.read() as tx:
            calls = tx.tables["audit_calls"]
            size = sa.cast(sa.func.coalesce(sa.func.sum(calls.c.result_bytes), 0), sa.BigInteger)
            sums = [*_counts(calls), sa.func.sum(calls.c.duration_ms).label("duration_ms"), size.label("result_bytes")]
            query = sa.select(calls.c.name, calls.c.source, *sums).where(*_matching(calls, since, globs))
            query = query.where(calls.c.method.in_(("tools/call", wire.ROUTE_METHOD)))
            return tx.rows(query.group_by(calls.c.name, calls.c.source).order_by(sums[0].desc(), calls.c.name))

    def counts_from(self, starts: Sequence[datetime]) -> list[tuple[int, int]]:
        """The calls and errors from each of these moments to the next. One made through another counts once."""
        if not self._database.is_used():
            return [(0, 0)] * len(starts)
        import sqlalchemy as sa

        with self._database.read() as tx:
            calls = tx.tables["audit_calls"]
            query = sa.select(*_counts(calls)).where(calls.c.via.is_(None), calls.c.method != CHANGE_METHOD)
            query = query.where(*_visible(calls))
            ends = [*(calls.c.at < start for start in starts[1:]), sa.true()]
            periods = (query.where(calls.c.at >= start, end) for start, end in zip(starts, ends, strict=True))
            return [(row["calls"], row["errors"]) for period in periods for row in tx.rows(period)]


def _counts(calls: "sa.Table") -> list[Any]:
    import sqlalchemy as sa

    failed = sa.case((calls.c.outcome.in_(("error", "denied")), 1))
    return [sa.func.count().label("calls"), sa.func.count(failed).label("errors")]


def _visible(calls: "sa.Table") -> list[Any]:
    return [] if (user := current_user()) is None else [calls.c.user == user]


def _matching(calls: "sa.Table", since: datetime | None, globs: Mapping[str, str]) -> list[Any]:
    conditions = _visible(calls) + ([calls.c.at >= since] if since else [])
    for column, glob in globs.items():
        like = "".join({"*": "%", "?": "_"}.get(c, f"/{c}" if c in "%_/" else c) for c in glob)
        # A user's name may hold a *, and its case counts, which LIKE ignores on SQLite.
        conditions.append(calls.c.user == glob if column == "user" else calls.c[column].like(like, escape="/"))
    return conditions
