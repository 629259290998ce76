"""The history of this bundle's tables. A released step never changes: add a new one."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from alembic.operations import Operations


def _create_tables(op: "Operations") -> None:
    import sqlalchemy as sa

    texts = ("channel", "owner", "campaign", "summary", "description", "brief", "call_to_action")
    op.create_table(
        "content_calendar",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        *(sa.Column(name, sa.Text) for name in texts),
        # ISO 8601: a date, or an instant in UTC. `schedule_order` is the start of the first that is set.
        *(sa.Column(name, sa.Text) for name in ("scheduled_for", "publish_at", "due_at")),
        sa.Column("schedule_order", sa.DateTime(timezone=True), index=True),
        *(sa.Column(name, sa.JSON) for name in ("tags", "notes", "assets", "metadata", "history")),
        sa.Column("search_text", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
    )


MIGRATIONS = [_create_tables]
