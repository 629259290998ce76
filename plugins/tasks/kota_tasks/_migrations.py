"""The history of this bundle's tables. A released step never changes: add a new one."""

import unicodedata
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from alembic.operations import Operations


def _create_tables(op: "Operations") -> None:
    import sqlalchemy as sa

    instants = ("claimed_at", "claim_expires_at", "completed_at", "updated_at")
    op.create_table(
        "tasks",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("project_id", sa.Text, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("priority", sa.Integer, nullable=False),
        *(sa.Column(name, sa.Text) for name in ("description", "worktree", "adw_id", "commit_hash", "error")),
        sa.Column("tags", sa.JSON),
        sa.Column("result", sa.JSON),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        *(sa.Column(name, sa.DateTime(timezone=True)) for name in instants),
    )
    op.create_index("tasks_in_turn", "tasks", ["project_id", "status", "priority", "created_at", "id"])


def _fold_projects(op: "Operations") -> None:
    """`Shop` and `shop` become one project. Each task keeps the spelling that it has."""
    import sqlalchemy as sa

    op.add_column("tasks", sa.Column("project_key", sa.Text, nullable=False, server_default=""))
    tasks, connection = sa.table("tasks", sa.column("project_id"), sa.column("project_key")), op.get_bind()
    for name in connection.scalars(sa.select(tasks.c.project_id).distinct()).all():
        key = unicodedata.normalize("NFKC", name).casefold()
        connection.execute(tasks.update().where(tasks.c.project_id == name).values(project_key=key))
    op.drop_index("tasks_in_turn", "tasks")
    op.create_index("tasks_in_turn", "tasks", ["project_key", "status", "priority", "created_at", "id"])


MIGRATIONS = [_create_tables, _fold_projects]
