"""The table of calls."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from attrs import Factory, evolve, frozen

from kota_audit._session_rows import count_in
from kota_core import current_user, wire
from kota_storage import Database, Row, Transaction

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


def _add_errors_and_journals(op: "Operations") -> None:
    import sqlalchemy as sa

    op.add_column("audit_calls", sa.Column("error", sa.Text))
    op.create_table(
        "audit_journals", sa.Column("name", sa.Text, primary_key=True), sa.Column("done", sa.BigInteger, nullable=False)
    )
    # The values of the records up to this one were kept without a look for stored secrets and shapes.
    op.create_table("audit_unmasked", sa.Column("last", sa.BigInteger, primary_key=True, autoincrement=False))
    op.execute(
        "INSERT INTO audit_unmasked SELECT id FROM audit_calls "
        "WHERE arguments IS NOT NULL OR result IS NOT NULL ORDER BY id DESC LIMIT 1"
    )


def _add_sessions_and_rules(op: "Operations") -> None:
    import sqlalchemy as sa

    for name in ("session", "folder", "rule", "approver"):
        op.add_column("audit_calls", sa.Column(name, sa.Text))
    # True for a call that only passed another on, so that the two count once.
    op.add_column("audit_calls", sa.Column("is_wrapper", sa.Boolean))
    op.execute("UPDATE audit_calls SET is_wrapper = TRUE WHERE name IN ('kota_call', 'workbench_use_tool')")
    op.create_index("audit_by_session", "audit_calls", ["session", "at"])
    op.create_table(
        "audit_sessions",
        sa.Column("key", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text) for name in ("id", "client", "folder", "caller", "user", "endpoints")),
        *(sa.Column(name, sa.DateTime(timezone=True), nullable=False) for name in ("started", "last")),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("calls", "errors", "result_bytes")),
    )
    op.create_index("audit_sessions_by_start", "audit_sessions", ["started"])


MIGRATIONS = [_create_tables, _add_client_and_result, _add_user, _add_errors_and_journals, _add_sessions_and_rules]
CHANGE_METHOD, EVENT_METHOD = "kota/change", "kota/event"
_LARGEST_ID = 2**63 - 1
_MASKED_AT_A_TIME, _PAGE = 200, 1000


@frozen
class Wanted:
    """Which records."""

    since: datetime | None = None
    until: datetime | None = None
    globs: Mapping[str, str] = Factory(dict)
    """By column."""
    with_events: bool = False
    only_what_concerns_all: bool = False
    """The events and changes that belong to no session."""
    without_wrappers: bool = False


class AuditStore:
    """Its methods block. While it works for a user, it finds only that user's records."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, records: Sequence[Row]) -> None:
        with self._database.write() as tx:
            _insert(tx, records)

    def add_from(self, names: Sequence[str], read: Callable[[str, int], tuple[list[Row], int]]) -> None:
        """Add what is new in these journals. `read` gives one's records from a place on, and the place after them."""
        with self._database.write() as tx:
            journals = tx.tables["audit_journals"]
            done = {row["name"]: row["done"] for row in tx.rows(journals.select())}
            for name in names:
                records, end = read(name, done.get(name, 0))
                if records:
                    _insert(tx, records)
                    change = journals.update().filter_by(name=name) if name in done else journals.insert()
                    tx.connection.execute(change, {"name": name, "done": end})

    def drop_journals(self, names: Sequence[str]) -> None:
        if names:
            with self._database.write() as tx:
                journals = tx.tables["audit_journals"]
                tx.connection.execute(journals.delete().where(journals.c.name.in_(names)))

    def delete_before(self, moment: datetime) -> None:
        with self._database.write() as tx:
            calls = tx.tables["audit_calls"]
            tx.connection.execute(calls.delete().where(calls.c.at < moment))
            sessions = tx.tables["audit_sessions"]
            tx.connection.execute(sessions.delete().where(sessions.c.last < moment))

    def has_unmasked(self) -> bool:
        if not self._database.is_used():
            return False
        with self._database.read() as tx:
            return tx.first(tx.tables["audit_unmasked"].select()) is not None

    def mask_some(self, mask: Callable[[str], str]) -> bool:
        """Rewrite the values of the last records that are not masked yet. True if more are left."""
        with self._database.read() as tx:
            calls, unmasked = tx.tables["audit_calls"], tx.tables["audit_unmasked"]
            query = calls.select().where(calls.c.id <= unmasked.select().scalar_subquery())
            rows = tx.rows(query.order_by(calls.c.id.desc()).limit(_MASKED_AT_A_TIME))
        masked = [{key: row[key] and mask(row[key]) for key in ("arguments", "result")} for row in rows]
        with self._database.write() as tx:
            for row, values in zip(rows, masked, strict=True):
                if not values.items() <= row.items():
                    tx.connection.execute(calls.update().filter_by(id=row["id"], at=row["at"]).values(values))
            has_more = len(rows) == _MASKED_AT_A_TIME
            tx.connection.execute(unmasked.update().values(last=rows[-1]["id"] - 1) if has_more else unmasked.delete())
        return has_more

    def last_id(self) -> int:
        if not self._database.is_used():
            return 0
        import sqlalchemy as sa

        with self._database.read() as tx:
            return tx.connection.scalar(sa.select(sa.func.max(tx.tables["audit_calls"].c.id))) or 0

    def latest(self, limit: int, wanted: Wanted, after: int) -> list[Row]:
        """The last records, oldest first, without their results."""
        if not self._database.is_used():
            return []
        with self._database.read() as tx:
            calls = tx.tables["audit_calls"]
            query = _without_results(calls).where(*_matching(calls, wanted), *([calls.c.id > after] if after else []))
            # By time, the database would walk through all earlier records in search of later ids.
            order = [calls.c.id.desc()] if after else [calls.c.at.desc(), calls.c.id.desc()]
            return tx.rows(query.order_by(*order).limit(limit))[::-1]

    def before(self, limit: int, wanted: Wanted, place: Row | None) -> list[Row]:
        """The last records ahead of this one, newest first, without their results."""
        if not self._database.is_used():
            return []
        with self._database.read() as tx:
            calls = tx.tables["audit_calls"]
            query = _without_results(calls).where(*_matching(calls, wanted))
            if place:
                query = query.where(calls.c.at <= place["at"], (calls.c.at < place["at"]) | (calls.c.id < place["id"]))
            return tx.rows(query.order_by(calls.c.at.desc(), calls.c.id.desc()).limit(limit))

    def between(self, first_id: int, last_id: int, wanted: Wanted) -> list[Row]:
        """By their ids, which a long call gets only when it ends."""
        if first_id > last_id:
            return []
        with self._database.read() as tx:
            calls = tx.tables["audit_calls"]
            return tx.rows(
                _without_results(calls).where(calls.c.id.between(first_id, last_id), *_matching(calls, wanted))
            )

    def in_order(self, wanted: Wanted, first: Row | None = None) -> Iterator[Row]:
        """From `first` on, without their results. No transaction stays open while a slow reader takes them."""
        place = first and (first["at"], first["id"] - 1)
        while self._database.is_used():
            with self._database.read() as tx:
                calls = tx.tables["audit_calls"]
                query = _without_results(calls).where(
                    *_matching(calls, evolve(wanted, since=place[0]) if place else wanted)
                )
                if place:
                    query = query.where((calls.c.at > place[0]) | (calls.c.id > place[1]))
                rows = tx.rows(query.order_by(calls.c.at, calls.c.id).limit(_PAGE))
            yield from rows
            if len(rows) < _PAGE:
                return
            place = rows[-1]["at"], rows[-1]["id"]

    def from_the_end(self, count: int, wanted: Wanted) -> list[Row]:
        """The place of the record that is this many from the last, and of the one before it."""
        if not self._database.is_used():
            return []
        with self._database.read() as tx:
            calls = tx.tables["audit_calls"]
            query = calls.select().with_only_columns(calls.c.at, calls.c.id).where(*_matching(calls, wanted))
            return tx.rows(query.order_by(calls.c.at.desc(), calls.c.id.desc()).offset(count - 1).limit(2))

    def sessions(
        self, since: datetime | None, until: datetime | None, limit: int | None, prefix: str = ""
    ) -> list[Row]:
        """The last of those that were at work in this period, oldest first."""
        if not self._database.is_used():
            return []
        with self._database.read() as tx:
            table = tx.tables["audit_sessions"]
            query = table.select().where(*_visible(table), table.c.id.startswith(prefix, autoescape=True))
            query = query.where(*[table.c.last >= since] if since else [], *[table.c.started < until] if until else [])
            return tx.rows(query.order_by(table.c.started.desc()).limit(limit))[::-1]

    def one(self, record_id: int) -> Row | None:
        if not self._database.is_used() or not 0 < record_id <= _LARGEST_ID:
            return None
        with self._database.read() as tx:
            calls = tx.tables["audit_calls"]
            return tx.first(calls.select().where(calls.c.id == record_id, *_visible(calls)))

    def forget(self, user: str) -> None:
        if self._database.is_used():
            with self._database.write() as tx:
                for name in ("audit_calls", "audit_sessions"):
                    tx.connection.execute(tx.tables[name].delete().filter_by(user=user))

    def users(self) -> list[str]:
        if not self._database.is_used():
            return []
        with self._database.read() as tx:
            calls = tx.tables["audit_calls"]
            query = calls.select().with_only_columns(calls.c.user).where(calls.c.user.is_not(None)).distinct()
            return [row["user"] for row in tx.rows(query)]

    def totals(self, wanted: Wanted) -> list[Row]:
        if not self._database.is_used():
            return []
        import sqlalchemy as sa

        with self._database.read() as tx:
            calls = tx.tables["audit_calls"]
            size = sa.cast(sa.func.coalesce(sa.func.sum(calls.c.result_bytes), 0), sa.BigInteger)
            sums = [*_counts(calls), sa.func.sum(calls.c.duration_ms).label("duration_ms"), size.label("result_bytes")]
            query = sa.select(calls.c.name, calls.c.source, *sums).where(*_matching(calls, wanted))
            query = query.where(calls.c.method.in_(("tools/call", wire.ROUTE_METHOD)), calls.c.is_wrapper.is_(None))
            return tx.rows(query.group_by(calls.c.name, calls.c.source).order_by(sums[0].desc(), calls.c.name))

    def counts_from(self, starts: Sequence[datetime]) -> list[tuple[int, int]]:
        """The calls and errors from each of these moments to the next. One made through another counts once."""
        if not self._database.is_used():
            return [(0, 0)] * len(starts)
        import sqlalchemy as sa

        with self._database.read() as tx:
            calls = tx.tables["audit_calls"]
            query = sa.select(*_counts(calls)).where(
                calls.c.method.in_(("tools/call", wire.ROUTE_METHOD)), calls.c.is_wrapper.is_(None)
            )
            query = query.where(*_visible(calls))
            ends = [*(calls.c.at < start for start in starts[1:]), sa.true()]
            periods = (query.where(calls.c.at >= start, end) for start, end in zip(starts, ends, strict=True))
            return [(row["calls"], row["errors"]) for period in periods for row in tx.rows(period)]


def _insert(tx: Transaction, records: Sequence[Row]) -> None:
    calls = tx.tables["audit_calls"]
    columns = [column.name for column in calls.c if column.name != "id"]
    tx.connection.execute(calls.insert(), [{column: record.get(column) for column in columns} for record in records])
    count_in(tx, [each for each in records if each["method"] not in (CHANGE_METHOD, EVENT_METHOD)])


def _without_results(calls: "sa.Table") -> Any:
    return calls.select().with_only_columns(*(column for column in calls.c if column.name != "result"))


def _counts(calls: "sa.Table") -> list[Any]:
    import sqlalchemy as sa

    failed = sa.case((calls.c.outcome.in_(("error", "denied")), 1))
    return [sa.func.count().label("calls"), sa.func.count(failed).label("errors")]


def _visible(calls: "sa.Table") -> list[Any]:
    return [] if (user := current_user()) is None else [calls.c.user == user]


def _matching(calls: "sa.Table", wanted: Wanted) -> list[Any]:
    conditions = _visible(calls) + ([calls.c.at >= wanted.since] if wanted.since else [])
    conditions += [calls.c.at < wanted.until] if wanted.until else []
    if wanted.only_what_concerns_all:
        return [*conditions, calls.c.session.is_(None), calls.c.method.in_((CHANGE_METHOD, EVENT_METHOD))]
    conditions += [calls.c.is_wrapper.is_(None)] * wanted.without_wrappers
    conditions += [] if wanted.with_events else [calls.c.method != EVENT_METHOD]
    for column, glob in wanted.globs.items():
        like = "".join({"*": "%", "?": "_"}.get(c, f"/{c}" if c in "%_/" else c) for c in glob.removeprefix("!"))
        if column in ("user", "session"):  # a name may hold a *, and its case counts, which LIKE ignores on SQLite
            conditions.append(calls.c[column] == glob)
        elif glob.startswith("!"):
            conditions.append(calls.c[column].is_(None) | calls.c[column].not_like(like, escape="/"))
        else:
            conditions.append(calls.c[column].like(like, escape="/"))
    return conditions
