"""The history of this bundle's tables. A released step never changes: add a new one."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from alembic.operations import Operations


def _create_tables(op: "Operations") -> None:
    import sqlalchemy as sa

    op.create_table(
        "context_snapshot",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("event_id", sa.Integer, nullable=False),
        sa.Column("recorded_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("captured_at", sa.DateTime(timezone=True), nullable=False, index=True),
        sa.Column("state", sa.JSON, nullable=False),
        sa.UniqueConstraint("event_id", "recorded_at"),
    )


MIGRATIONS = [_create_tables]
