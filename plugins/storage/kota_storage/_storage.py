"""The service that hands each bundle its own part of the database. Nothing is opened before its first use."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ._backend import Backend
from ._transaction import Migration, Transaction

if TYPE_CHECKING:
    import sqlalchemy as sa

    from ._engine import Engine


class Storage:
    def __init__(self, home: Path, url: str | None = None) -> None:
        self.backend = Backend(home, url)
        """For this package's own parts. What it holds may change in any release."""
        self._databases: dict[str, Database] = {}

    def database(self, owner: str, migrations: Sequence[Migration], *, shared: bool = False) -> Database:
        """The tables that these migrations make. `owner` is the bundle's key. Only ever append to `migrations`.

        Each user has tables of their own, unless they are `shared`, a guard's, or of a bundle in `shared_bundles`.
        """
        if self.backend.migrations.get(owner) is not migrations:
            self.backend.migrations[owner] = migrations
            self._databases[owner] = Database(self, owner, migrations)
        return self._databases[owner]


class Database:
    """One owner's tables. Its methods block, so call them from a plain function, not on the event loop."""

    def __init__(self, storage: Storage, owner: str, migrations: Sequence[Migration]) -> None:
        self._backend = storage.backend
        self._owner = owner
        self._migrations = migrations
        self._tables: dict[str, sa.Table] | None = None
        self._preparing = threading.Lock()

    def is_used(self) -> bool:
        """Whether any process has ever read or written these tables. It makes none, and is cheap enough to poll."""
        return self._tables is not None or self._backend.has_tables(self._owner)

    @contextlib.contextmanager
    def read(self) -> Iterator[Transaction]:
        """A consistent view, which waits for no writer."""
        engine, tables = self._prepare()
        with engine.reading() as connection:
            yield Transaction(connection, tables)

    @contextlib.contextmanager
    def write(self) -> Iterator[Transaction]:
        """The owner's only writer, across all processes. It commits at the end of the block, or not at all."""
        engine, tables = self._prepare()
        from ._migrations import read_version, refuse_newer

        with engine.writing([self._owner]) as connection:
            # A newer process may have migrated since this one started.
            refuse_newer(self._owner, read_version(connection, self._owner), len(self._migrations))
            yield Transaction(connection, tables)

    def _prepare(self) -> tuple[Engine, dict[str, sa.Table]]:
        engine = self._backend.open()
        with self._preparing:
            if self._tables is None:
                from ._migrations import LEDGER_OWNER, NO_SCHEMA, migrate, read_schemas
                from ._reflection import reflect

                with engine.reading() as connection:
                    schema = read_schemas(connection).get(self._owner, NO_SCHEMA)
                if schema.version != len(self._migrations):
                    with engine.writing([LEDGER_OWNER, self._owner]) as connection:
                        schema = migrate(connection, self._owner, self._migrations)
                with engine.reading() as connection:
                    self._tables = reflect(connection, schema.tables)
            return engine, self._tables
