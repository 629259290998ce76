"""The history of this bundle's tables. A released step never changes: add a new one."""

from typing import TYPE_CHECKING

from kota_storage import add_text_index

if TYPE_CHECKING:
    from alembic.operations import Operations


def _create_tables(op: "Operations") -> None:
    import sqlalchemy as sa

    op.create_table(
        "memory",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("folded_key", sa.Text, nullable=False, unique=True),
        sa.Column("category", sa.Text, nullable=False),
        # JSON as text: SQLite would round a bare number in a JSON column.
        sa.Column("value", sa.Text, nullable=False),
        sa.Column("key_terms", sa.Text, nullable=False),
        sa.Column("terms", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("last_updated", sa.DateTime(timezone=True), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("memory_by_category", "memory", ["category", "id"])
    add_text_index(op, "memory", "key_terms")
    add_text_index(op, "memory", "terms")
    op.create_table(
        "memory_archive",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("category", sa.Text, nullable=False),
        sa.Column("value", sa.Text, nullable=False),
        sa.Column("archived_at", sa.DateTime(timezone=True), nullable=False),
    )


MIGRATIONS = [_create_tables]
