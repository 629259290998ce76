"""The service that hands each bundle its own part of the database. Nothing is opened before its first use."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from kota_core import Gateway, current_user

from ._backend import Backend
from ._errors import SpaceGone
from ._transaction import Migration, Transaction

if TYPE_CHECKING:
    import sqlalchemy as sa

    Begin = Callable[[str | None], contextlib.AbstractContextManager[sa.Connection]]


class Storage:
    def __init__(self, home: Path, url: str | None = None, *, gateway: Gateway | None = None) -> None:
        self.backend = Backend(home, url)
        """For this package's own parts. What it holds may change in any release."""
        self._gateway = gateway
        self._databases: dict[tuple[str, bool], Database] = {}

    def database(self, owner: str, migrations: Sequence[Migration], *, shared: bool = False) -> Database:
        """The tables that these migrations make. `owner` is the bundle's key. Only ever append to `migrations`.

        Each user has tables of their own, unless they are `shared`, a guard's, or of a bundle in `shared_bundles`.
        """
        if self.backend.migrations.get(owner) is not migrations:
            self.backend.migrations[owner] = migrations
            self._databases = {key: each for key, each in self._databases.items() if key[0] != owner}
        if (owner, shared) not in self._databases:
            self._databases[owner, shared] = Database(self, owner, migrations, shared=shared)
        return self._databases[owner, shared]

    def user_of(self, owner: str) -> str | None:
        """Whose tables the running code gets from this bundle's database. None means the gateway owner's."""
        if (gateway := self._gateway) is None:
            return current_user()
        return None if gateway.gate.is_guard(owner) else gateway.user_of(owner)


class Database:
    """One owner's tables. Its methods block, so call them from a plain function, not on the event loop."""

    def __init__(self, storage: Storage, owner: str, migrations: Sequence[Migration], *, shared: bool) -> None:
        self._storage = storage
        self._backend = storage.backend
        self._owner = owner
        self._migrations = migrations
        self._is_shared = shared
        self._tables: dict[str, sa.Table] = {}
        """The same in every space, so they are read once."""
        self._ready: set[str | None] = set()
        self._preparing = threading.Lock()

    def is_used(self) -> bool:
        """Whether any process has ever read or written these tables. It makes none, and is cheap enough to poll."""
        if (user := self._user()) is None:
            return None in self._ready or self._backend.has_tables(self._owner)
        if not self._backend.exists or (space := self._backend.spaces().find(user)) is None:
            return False
        from ._migrations import read_version

        with self._backend.open().reading(space) as connection:
            return read_version(connection, self._owner) > 0

    @contextlib.contextmanager
    def read(self) -> Iterator[Transaction]:
        """A consistent view, which waits for no writer."""
        with contextlib.ExitStack() as stack:
            yield Transaction(self._begin(stack, self._backend.open().reading), self._tables)

    @contextlib.contextmanager
    def write(self) -> Iterator[Transaction]:
        """The only writer of these tables, across all processes. It commits at the end of the block, or not at all."""
        with contextlib.ExitStack() as stack:
            connection = self._begin(stack, partial(self._backend.open().writing, [self._owner]))
            from ._migrations import read_version, refuse_newer

            # A newer process may have migrated since this one started.
            refuse_newer(self._owner, read_version(connection, self._owner), len(self._migrations))
            yield Transaction(connection, self._tables)

    def _user(self) -> str | None:
        return None if self._is_shared else self._storage.user_of(self._owner)

    def _begin(self, stack: contextlib.ExitStack, begin: Begin) -> sa.Connection:
        if (user := self._user()) is None:
            return stack.enter_context(begin(self._prepared(None)))
        spaces = self._backend.spaces()
        try:
            return stack.enter_context(begin(self._prepared(spaces.of(user))))
        except SpaceGone:
            spaces.find(user)  # another process may have erased them since they were last seen
            return stack.enter_context(begin(self._prepared(spaces.of(user))))

    def _prepared(self, space: str | None) -> str | None:
        if space in self._ready:
            return space
        from ._migrations import LEDGER_OWNER, NO_SCHEMA, migrate, read_schemas
        from ._reflection import reflect

        engine = self._backend.open()
        with self._preparing:
            if space not in self._ready:
                with engine.reading(space) as connection:
                    schema = read_schemas(connection).get(self._owner, NO_SCHEMA)
                if schema.version != len(self._migrations):
                    with engine.writing([LEDGER_OWNER, self._owner], space) as connection:
                        schema = migrate(connection, self._owner, self._migrations)
                if not self._ready:
                    with engine.reading(space) as connection:
                        self._tables = reflect(connection, schema.tables)
                self._ready.add(space)
        return space
