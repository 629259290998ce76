"""The history of this bundle's tables. A released step never changes: add a new one."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from alembic.operations import Operations


def _create_tables(op: "Operations") -> None:
    import sqlalchemy as sa

    op.create_table(
        "kwc_lineups",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("tricks", sa.JSON, nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_table(
        "kwc_runs",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("recorded_at", sa.DateTime(timezone=True), nullable=False, unique=True),
        sa.Column("date", sa.Date, nullable=False, index=True),
        sa.Column("notes", sa.Text),
        sa.Column("tricks", sa.JSON, nullable=False),
    )


MIGRATIONS = [_create_tables]
