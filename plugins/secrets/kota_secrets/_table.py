"""Secrets in KOTA's own database, encrypted. The methods block."""

from typing import TYPE_CHECKING

from kota_secrets._cipher import Cipher, Unreadable
from kota_secrets._users_table import create_users_tables
from kota_storage import Database, Transaction

if TYPE_CHECKING:
    from alembic.operations import Operations

_TABLE = "secrets_values"


def _create_tables(op: "Operations") -> None:
    import sqlalchemy as sa

    op.create_table(_TABLE, sa.Column("name", sa.Text, primary_key=True), sa.Column("value", sa.Text, nullable=False))


MIGRATIONS = [_create_tables, create_users_tables]


def _rows(tx: Transaction) -> dict[str, str]:
    return {row["name"]: row["value"] for row in tx.rows(tx.tables[_TABLE].select())}


class EncryptedTable:
    place = "encrypted store"

    def __init__(self, database: Database, cipher: Cipher) -> None:
        self._database = database
        self._cipher = cipher

    def names(self) -> list[str]:
        return sorted(self._stored())

    def get(self, name: str) -> str | None:
        stored = self._stored().get(name)
        return None if stored is None else self._cipher.decrypt(f"secret/{name}", stored)

    def labelled(self) -> list[tuple[str, str]]:
        """Each as it is stored, after its label."""
        return [(f"secret/{name}", stored) for name, stored in self._stored().items()]

    def values(self) -> list[str]:
        return [self._cipher.decrypt(*each) for each in self.labelled()]

    def set(self, name: str, value: str) -> None:
        with self._database.write() as tx:
            self._write(tx, name, value)

    def remove(self, name: str) -> bool:
        if is_there := name in self._stored():
            with self._database.write() as tx:
                self._write(tx, name, None)
        return is_there

    def encrypt_anew(self, *, discard: bool) -> tuple[int, list[str]]:
        """All or none. Returns how many it has encrypted, and the unreadable ones that it has discarded."""
        if not self._database.is_used():
            return 0, []
        with self._database.write() as tx:
            rows, lost = _rows(tx), []
            for name, stored in rows.items():
                try:
                    self._write(tx, name, self._cipher.decrypt(f"secret/{name}", stored))
                except Unreadable:
                    if not discard:
                        raise
                    self._write(tx, name, None)
                    lost.append(name)
        return len(rows) - len(lost), lost

    def _stored(self) -> dict[str, str]:
        if not self._database.is_used():
            return {}
        with self._database.read() as tx:
            return _rows(tx)

    def _write(self, tx: Transaction, name: str, value: str | None) -> None:
        table = tx.tables[_TABLE]
        tx.connection.execute(table.delete().where(table.c.name == name))
        if value is not None:
            tx.insert(table, {"name": name, "value": self._cipher.encrypt(f"secret/{name}", value)})
