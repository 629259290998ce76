"""The users' credentials in KOTA's own database, and the record of their changes. The methods block."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from kota_storage import Database, Row

if TYPE_CHECKING:
    from alembic.operations import Operations

_VALUES, _CHANGES = "secrets_users", "secrets_changes"
# Longer than a token endpoint is waited for. It matters only if the holder dies.
_HOLD_SECONDS = 120
_CHANGES_KEPT = 10_000


def create_users_tables(op: "Operations") -> None:
    import sqlalchemy as sa

    op.create_table(
        _VALUES,
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("value", sa.Text),
        sa.Column("held_until", sa.BigInteger, nullable=False),
    )
    op.create_table(
        _CHANGES,
        sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
    )


class UsersTable:
    """A `ListedStore`, whose keys begin with the digest of their user."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.is_used = database.is_used

    def get(self, key: str) -> str | None:
        if not self.is_used():
            return None
        with self._database.read() as tx:
            values = tx.tables[_VALUES]
            row = tx.first(values.select().where(values.c.key == key))
        return row["value"] if row else None

    def keys(self, prefix: str = "") -> list[str]:
        return list(self.stored(prefix))

    def stored(self, prefix: str = "") -> dict[str, str]:
        if not self.is_used():
            return {}
        with self._database.read() as tx:
            values = tx.tables[_VALUES]
            wanted = values.c.key.startswith(prefix, autoescape=True) & values.c.value.is_not(None)
            return {row["key"]: row["value"] for row in tx.rows(values.select().where(wanted).order_by(values.c.key))}

    def update(self, key: str, change: Callable[[str | None], str | None]) -> str | None:
        """Only the one key is held while `change` runs, since it may wait for a token endpoint."""
        while (row := self._hold(key)) is None:
            time.sleep(0.03)
        value: str | None = row["value"]
        try:
            value = change(value)
        finally:
            with self._database.write() as tx:
                values = tx.tables[_VALUES]
                outcome = values.delete() if value is None else values.update().values(value=value, held_until=0)
                tx.connection.execute(outcome.where(values.c.key == key))
        return value

    def remove_all(self, prefix: str) -> None:
        with self._database.write() as tx:
            values = tx.tables[_VALUES]
            tx.connection.execute(values.delete().where(values.c.key.startswith(prefix, autoescape=True)))

    def note_change(self, digest: str, subject: str) -> None:
        with self._database.write() as tx:
            changes = tx.tables[_CHANGES]
            last = tx.first(changes.select().order_by(changes.c.number.desc()).limit(1))
            number = last["number"] + 1 if last else 1
            outdated = (changes.c.digest == digest) if not subject else (changes.c.number <= number - _CHANGES_KEPT)
            tx.connection.execute(changes.delete().where(outdated))
            tx.insert(changes, {"number": number, "digest": digest, "subject": subject})

    def changes_after(self, number: int) -> list[Row]:
        if not self.is_used():
            return []
        with self._database.read() as tx:
            changes = tx.tables[_CHANGES]
            return tx.rows(changes.select().where(changes.c.number > number).order_by(changes.c.number))

    def _hold(self, key: str) -> Row | None:
        now = int(time.time())
        with self._database.write() as tx:
            values = tx.tables[_VALUES]
            row = tx.first(values.select().where(values.c.key == key))
            if row is None:
                tx.insert(values, row := {"key": key, "value": None, "held_until": now + _HOLD_SECONDS})
            elif row["held_until"] > now:
                return None
            else:
                tx.connection.execute(values.update().where(values.c.key == key).values(held_until=now + _HOLD_SECONDS))
        return row
