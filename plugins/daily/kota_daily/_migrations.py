"""The history of this bundle's tables. A released step never changes: add a new one."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from alembic.operations import Operations


def _create_tables(op: "Operations") -> None:
    import sqlalchemy as sa

    op.create_table(
        "daily",
        sa.Column("date", sa.Date, primary_key=True),
        sa.Column("log", sa.JSON, nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
    )


MIGRATIONS = [_create_tables]
