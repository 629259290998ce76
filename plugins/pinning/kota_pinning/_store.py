"""The approved definitions, by server and by the server's own name for the tool."""

import hashlib
import json
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from kota_core import JSON, Tool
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


MIGRATIONS = [_create_tables]


def pinned_text(tool: Tool) -> str:
    """All of a definition that a model reads or a client acts on. Escaped, so that invisible characters show."""
    pinned: JSON = {key: value for key, value in tool.definition.items() if key not in ("name", "_meta", "icons")}
    return json.dumps(pinned, indent=1, sort_keys=True)


def digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def own_name(tool: Tool) -> str:
    return tool.original_name or tool.name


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

    def texts(self) -> dict[str, dict[str, str]]:
        approved: dict[str, dict[str, str]] = {}
        if self._database.is_used():
            with self._database.read() as tx:
                for row in tx.rows(tx.tables["pinning_tools"].select()):
                    approved.setdefault(row["server"], {})[row["tool"]] = row["definition"]
        return approved

    def approve(self, tools: Iterable[Tool]) -> None:
        with self._database.write() as tx:
            pins = tx.tables["pinning_tools"]
            for tool in tools:
                tx.connection.execute(pins.delete().where(pins.c.server == tool.source, pins.c.tool == own_name(tool)))
                values = {"server": tool.source, "tool": own_name(tool), "definition": pinned_text(tool)}
                tx.insert(pins, {**values, "approved_at": datetime.now(UTC)})

    def forget(self, servers: Iterable[str]) -> None:
        with self._database.write() as tx:
            pins = tx.tables["pinning_tools"]
            tx.connection.execute(pins.delete().where(pins.c.server.in_(list(servers))))
