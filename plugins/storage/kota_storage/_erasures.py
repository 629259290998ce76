"""How running gateways, on every replica, learn that a user has been erased."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from kota_core import Bundle, KotaError, user_digest

from ._storage import Database, Storage
from ._transaction import Row

if TYPE_CHECKING:
    from alembic.operations import Operations

log = logging.getLogger("kota")

_POLL_SECONDS = 0.25
_ENDING_SECONDS = 0.05
_NOTICE_SECONDS = 3 * _POLL_SECONDS


def _create_tables(op: "Operations") -> None:
    import sqlalchemy as sa

    op.create_table(
        "storage_erasures",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sqlite_autoincrement=True,
    )


_MIGRATIONS = [_create_tables]


def _database(storage: Storage) -> Database:
    return storage.database("storage", _MIGRATIONS, shared=True)


def announce_erasure(storage: Storage, user: str) -> None:
    """It returns once running gateways have had time to end that user's calls."""
    with _database(storage).write() as tx:
        tx.insert(tx.tables["storage_erasures"], {"digest": user_digest(user), "at": datetime.now(UTC)})
    time.sleep(_NOTICE_SECONDS)


class ErasureWatch:
    def __init__(self, bundle: Bundle, storage: Storage) -> None:
        self._bundle = bundle
        self._database = _database(storage)
        self._heard = 0

    @contextlib.asynccontextmanager
    async def following(self) -> AsyncIterator[None]:
        if self._bundle.gateway.process.address in (None, "stdio"):  # which have no users
            yield
            return
        await self._catch_up()
        polling = asyncio.create_task(self._poll())
        try:
            yield
        finally:
            polling.cancel()

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await self._catch_up()

    async def _catch_up(self) -> None:
        gateway, rows = self._bundle.gateway, []
        with contextlib.suppress(KotaError):  # while the database is out of reach, nobody can be erased in it either
            rows = await self._bundle.run(self._new_rows)
        users = [gateway.process.erasures.note(row["digest"], row["at"].timestamp()) for row in rows]
        self._heard = max((row["id"] for row in rows), default=self._heard)
        if met := list(filter(None, users)):
            await asyncio.sleep(_ENDING_SECONDS)  # their cancelled calls leave their last traces
            hooks = gateway.collect("kota_forget_user")
            await asyncio.gather(*(self._forget(hook, user) for user in met for hook in hooks))

    def _new_rows(self) -> list[Row]:
        if not self._database.is_used():
            return []
        with self._database.read() as tx:
            erasures = tx.tables["storage_erasures"]
            return tx.rows(erasures.select().where(erasures.c.id > self._heard).order_by(erasures.c.id))

    async def _forget(self, hook: Callable[[str], object], user: str) -> None:
        try:
            await self._bundle.run(hook, user)
        except Exception:
            log.exception("A plugin failed to forget an erased user")
