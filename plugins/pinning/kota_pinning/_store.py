"""The approved definitions, by server and by the server's own name for each."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from kota_pinning._pins import Key, Pin
from kota_storage import Database

if TYPE_CHECKING:
    from alembic.operations import Operations


def _create_tables(op: "Operations") -> None:
    import sqlalchemy as sa

    op.create_table(
        "pinning_tools",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("server", sa.Text, nullable=False),
        sa.Column("tool", sa.Text, nullable=False),
        sa.Column("definition", sa.Text, nullable=False),
        sa.Column("approved_at", sa.DateTime(timezone=True), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("pinning_by_tool", "pinning_tools", ["server", "tool"], unique=True)


def _add_kinds(op: "Operations") -> None:
    import sqlalchemy as sa

    op.add_column("pinning_tools", sa.Column("kind", sa.Text, nullable=False, server_default="tool"))
    op.drop_index("pinning_by_tool", "pinning_tools")
    op.create_index("pinning_by_name", "pinning_tools", ["server", "kind", "tool"], unique=True)


MIGRATIONS = [_create_tables, _add_kinds]


class PinStore:
    """Its methods block."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def version(self) -> tuple[int, int] | None:
        """Differs after every change, since ids are never used again. None if nothing was ever approved here."""
        if not self._database.is_used():
            return None
        import sqlalchemy as sa

        with self._database.read() as tx:
            count, last = tx.connection.execute(
                sa.select(sa.func.count(), sa.func.max(tx.tables["pinning_tools"].c.id))
            ).one()
        return count, last or 0

    def texts(self) -> dict[str, dict[Key, str]]:
        approved: dict[str, dict[Key, str]] = {}
        if self._database.is_used():
            with self._database.read() as tx:
                for row in tx.rows(tx.tables["pinning_tools"].select()):
                    approved.setdefault(row["server"], {})[row["kind"], row["tool"]] = row["definition"]
        return approved

    def approve(self, approved: Iterable[Pin]) -> None:
        with self._database.write() as tx:
            pins = tx.tables["pinning_tools"]
            for pin in approved:
                place = {"server": pin.server, "kind": pin.key[0], "tool": pin.key[1]}
                tx.connection.execute(pins.delete().filter_by(**place))
                tx.insert(pins, {**place, "definition": pin.text, "approved_at": datetime.now(UTC)})

    def forget(self, servers: Iterable[str]) -> None:
        with self._database.write() as tx:
            pins = tx.tables["pinning_tools"]
            tx.connection.execute(pins.delete().where(pins.c.server.in_(list(servers))))
