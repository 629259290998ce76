"""The history of this bundle's tables. A released step never changes: add a new one."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from alembic.operations import Operations


def _create_tables(op: "Operations") -> None:
    import sqlalchemy as sa

    op.create_table(
        "reminders",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("list_name", sa.Text, nullable=False),
        sa.Column("priority", sa.Integer, nullable=False),
        sa.Column("notes", sa.Text),
        # A reminder is due on a day, at an instant, or never. `due_order` sorts all three in one index.
        sa.Column("due_date", sa.Date),
        sa.Column("due_at", sa.DateTime(timezone=True)),
        sa.Column("due_order", sa.DateTime(timezone=True), nullable=False),
        sa.Column("completed", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("completed_at", sa.DateTime(timezone=True)),
        sqlite_autoincrement=True,
    )
    op.create_index("reminders_by_urgency", "reminders", ["completed", "due_order", "priority", "id"])


def _add_repeats_and_snoozes(op: "Operations") -> None:
    import sqlalchemy as sa

    op.add_column("reminders", sa.Column("repeat", sa.Text))
    # The first due date, in ISO form with no zone: a repeat keeps to the clock on the user's wall.
    op.add_column("reminders", sa.Column("repeats_from", sa.Text))
    op.add_column("reminders", sa.Column("snoozed_until", sa.DateTime(timezone=True)))


MIGRATIONS = [_create_tables, _add_repeats_and_snoozes]
