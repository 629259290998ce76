"""The one database behind every owner's tables. Nothing is opened before its first use."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ._glance import Glance
from ._transaction import Migration

if TYPE_CHECKING:
    from ._engine import Engine
    from ._spaces import Spaces

OPEN_USER_FILES = 256
_DEFAULT_FILE = "kota.db"


class Backend:
    def __init__(self, home: Path, url: str | None) -> None:
        self.migrations: dict[str, Sequence[Migration]] = {}
        self.open_user_files = OPEN_USER_FILES
        self._default = home / _DEFAULT_FILE
        self._url = url
        self._engine: Engine | None = None
        self._spaces: Spaces | None = None
        self._glance = Glance(self._default)
        self._opening = threading.Lock()

    @property
    def exists(self) -> bool:
        return bool(self._url) or self._default.exists()

    def first_imports(self) -> list[str]:
        """The slow imports that the first transaction is likely to need."""
        if self._url and self._url.startswith("postgres"):
            return ["sqlalchemy", "psycopg", "sqlalchemy.dialects.postgresql"]
        is_new = not self._url and not self._default.exists()
        return ["sqlalchemy", "alembic"] if is_new else ["sqlalchemy"]

    def has_tables(self, owner: str) -> bool:
        if not self._url:
            return owner in self._glance.owners()
        from ._migrations import read_schemas

        with self.open().reading() as connection:
            return owner in read_schemas(connection)

    def open(self) -> Engine:
        with self._opening:
            if self._engine is None:
                from ._engine import Engine
                from ._migrations import read_schemas, refuse_any_newer

                engine = Engine(self._default, self._url, self.open_user_files)
                try:
                    with engine.reading() as connection:
                        refuse_any_newer(read_schemas(connection), dict(self.migrations))
                    engine.allow_concurrent_readers()
                except BaseException:
                    engine.close()
                    raise
                self._engine = engine
                weakref.finalize(self, engine.close)  # most commands start no lifespan, and would leave the log behind
            return self._engine

    def spaces(self) -> Spaces:
        if self._spaces is None:
            from ._spaces import Spaces

            self._spaces = Spaces(self.open())
        return self._spaces

    def close(self) -> None:
        if self._engine:
            self._engine.close()
