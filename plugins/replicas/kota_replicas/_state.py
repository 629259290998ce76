"""The context and the credentials, in the database."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING

from kota_core import JSON
from kota_storage import Database

if TYPE_CHECKING:
    from alembic.operations import Operations


def _create_tables(op: "Operations") -> None:
    import sqlalchemy as sa

    op.create_table("replicas_state", sa.Column("key", sa.Text, primary_key=True), sa.Column("value", sa.Text))


MIGRATIONS = [_create_tables]
CREDENTIALS = "credential:"


class SharedTexts:
    """A `CredentialStore`, whose keys stand behind a prefix."""

    def __init__(self, database: Database, prefix: str) -> None:
        self._database = database
        self._prefix = prefix

    def get(self, key: str) -> str | None:
        with self._database.read() as tx:
            state = tx.tables["replicas_state"]
            row = tx.first(state.select().where(state.c.key == self._prefix + key))
        return row["value"] if row else None

    def keys(self) -> list[str]:
        if not self._database.is_used():
            return []
        with self._database.read() as tx:
            names = [row["key"] for row in tx.rows(tx.tables["replicas_state"].select())]
        return [name.removeprefix(self._prefix) for name in names if name.startswith(self._prefix)]

    def update(self, key: str, change: Callable[[str | None], str | None]) -> str | None:
        with self._database.write() as tx:
            state = tx.tables["replicas_state"]
            own = state.c.key == self._prefix + key
            row = tx.first(state.select().where(own))
            value = change(row["value"] if row else None)
            tx.connection.execute(state.delete().where(own))
            if value is not None:
                tx.insert(state, {"key": self._prefix + key, "value": value})
        return value


class SharedContext:
    """A `ContextStore`."""

    location = "the database"

    def __init__(self, database: Database, announce: Callable[[], None]) -> None:
        self._texts = SharedTexts(database, "")
        self._announce = announce

    def read(self) -> JSON | None:
        document: JSON | None = json.loads(self._texts.get("context") or "null")
        return document

    def update(self, change: Callable[[JSON], object]) -> JSON:
        document: JSON = {}

        def rewrite(text: str | None) -> str:
            document.update(json.loads(text or "{}"))
            change(document)
            return json.dumps(document)

        self._texts.update("context", rewrite)
        self._announce()
        return document
