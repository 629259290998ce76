"""The table of tokens. Only a digest of each is kept."""

import hashlib
import os
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import attrs

from kota_core import KotaError, did_you_mean
from kota_policy import Grant
from kota_storage import Database, Row

if TYPE_CHECKING:
    from alembic.operations import Operations

PREFIX = "kota_"


def _create_tables(op: "Operations") -> None:
    import sqlalchemy as sa

    op.create_table(
        "tokens",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("scope", sa.JSON, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True)),
        sa.Column("revoked_at", sa.DateTime(timezone=True)),
    )
    op.create_index("tokens_by_digest", "tokens", ["digest"], unique=True)


MIGRATIONS = [_create_tables]


def state_of(row: Row) -> str:
    if row["revoked_at"]:
        return "revoked"
    return "expired" if row["expires_at"] and row["expires_at"] <= datetime.now(UTC) else "active"


def user_of(row: Row) -> str | None:
    user: str | None = row["scope"].get("user")
    return user


def _digest(token: str) -> str:
    # A token is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(token.encode()).hexdigest()


class TokenStore:
    """Its methods block. Rows are never deleted, so that revoking the last token does not open the gateway."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, name: str, grant: Grant, expires_at: datetime | None, user: str | None = None) -> tuple[str, Row]:
        token = PREFIX + os.urandom(32).hex()
        # In the scope, where a release that knows no users refuses the token. It would overlook a column.
        scope = attrs.asdict(grant) | ({} if user is None else {"user": user})
        with self._database.write() as tx:
            tokens = tx.tables["tokens"]
            if any(state_of(row) == "active" for row in tx.rows(tokens.select().where(tokens.c.name == name))):
                raise KotaError(f"There is a token named {name} already. Revoke it first, or choose another name.")
            values = {"name": name, "digest": _digest(token), "scope": scope, "expires_at": expires_at}
            return token, tx.insert(tokens, {**values, "created_at": datetime.now(UTC)})

    def revoke(self, name: str) -> Row:
        active = {row["name"]: row for row in self.all() if state_of(row) == "active"}
        if name not in active:
            raise KotaError(f"No active token is named {name}.{did_you_mean(name, active)} See `kota token list`.")
        with self._database.write() as tx:
            return tx.update(tx.tables["tokens"], active[name]["id"], {"revoked_at": datetime.now(UTC)})

    def revoke_all_of(self, user: str) -> int:
        """Returns how many there were."""
        ids = [row["id"] for row in self.all() if user_of(row) == user and state_of(row) == "active"]
        if ids:
            with self._database.write() as tx:
                for token_id in ids:
                    tx.update(tx.tables["tokens"], token_id, {"revoked_at": datetime.now(UTC)})
        return len(ids)

    def users(self) -> set[str]:
        """Those who have an active token."""
        return {user for row in self.all() if state_of(row) == "active" and (user := user_of(row))}

    def all(self) -> list[Row]:
        if not self._database.is_used():
            return []
        with self._database.read() as tx:
            return tx.rows(tx.tables["tokens"].select().order_by(tx.tables["tokens"].c.id))

    def revision(self) -> object:
        """Differs once a token has been made or revoked."""
        import sqlalchemy as sa

        if not self._database.is_used():
            return None
        with self._database.read() as tx:
            tokens = tx.tables["tokens"].c
            facts = sa.func.count(tokens.id), sa.func.count(tokens.revoked_at), sa.func.max(tokens.created_at)
            return tuple(tx.connection.execute(sa.select(*facts)).one())

    def find_active(self, token: str) -> Row | None:
        if not self._database.is_used():
            return None
        with self._database.read() as tx:
            tokens = tx.tables["tokens"]
            row = tx.first(tokens.select().where(tokens.c.digest == _digest(token)))
        return row if row and state_of(row) == "active" else None
