"""The history of this bundle's tables. A released step never changes: add a new one."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from alembic.operations import Operations


def _create_tables(op: "Operations") -> None:
    import sqlalchemy as sa

    op.create_table(
        "delegations",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("task", sa.Text, nullable=False),
        sa.Column("delegated_to", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("priority", sa.Integer, nullable=False),
        sa.Column("due_date", sa.Date),
        sa.Column("description", sa.Text),
        sa.Column("notes", sa.Text),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True)),
        sqlite_autoincrement=True,
    )
    op.create_index("delegations_by_urgency", "delegations", ["status", "due_date", "priority", "id"])


MIGRATIONS = [_create_tables]
