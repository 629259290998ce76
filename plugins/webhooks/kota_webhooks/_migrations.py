"""The history of this bundle's tables. A released step never changes: add a new one."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from alembic.operations import Operations


def _create_tables(op: "Operations") -> None:
    import sqlalchemy as sa

    op.create_table(
        "webhooks",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("event_type", sa.Text, nullable=False),
        sa.Column("fingerprint", sa.Text, nullable=False, index=True),
        sa.Column("payload", sa.Text, nullable=False),
        sa.Column("encoding", sa.Text, nullable=False),
        sa.Column("received_at", sa.DateTime(timezone=True), nullable=False, index=True),
        sa.Column("processed", sa.Boolean, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("webhooks_by_state", "webhooks", ["processed", "id"])
    # Counting rows costs more as they pile up, so the count is kept.
    op.create_table(
        "webhooks_backlog",
        sa.Column("source", sa.Text, primary_key=True),
        sa.Column("unprocessed", sa.Integer, nullable=False),
    )


MIGRATIONS = [_create_tables]
