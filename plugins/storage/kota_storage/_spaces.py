"""Each user's space: a SQLite file or a PostgreSQL schema, with the same tables and ledger as the owner's."""

import contextlib
import os
import re
from collections.abc import Iterator

import sqlalchemy as sa

from ._engine import Engine
from ._errors import StorageError
from ._migrations import LEDGER_OWNER, create_ledger

# A space's name is random, so a user who comes back after being erased never meets the old one.
_SPACE = re.compile(r"kota_user_[0-9a-f]{24}")

_users = sa.Table(
    "kota_users",
    sa.MetaData(),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("space", sa.Text, nullable=False),
)


class Spaces:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._known: dict[str, str] = {}

    def all(self) -> dict[str, str]:
        """By user."""
        with self._engine.reading() as connection:
            return dict(sorted(_read(connection).items()))

    def find(self, user: str) -> str | None:
        """As the database has it now."""
        with self._engine.reading() as connection:
            space = _read(connection, user).get(user)
        if space is None:
            self._known.pop(user, None)
        else:
            self._known[user] = space
        return space

    def of(self, user: str) -> str:
        """As it was last seen. A user who has none gets one."""
        return self._known.get(user) or self.find(user) or self._create(user)

    def erase(self, user: str) -> None:
        if space := self.find(user):
            self._engine.erase_space(space)
            with self._engine.writing([LEDGER_OWNER]) as connection:
                connection.execute(_users.delete().filter_by(space=space))
            self._known.pop(user, None)

    @contextlib.contextmanager
    def spare(self) -> Iterator[str]:
        """An empty space that is nobody's, for as long as the block runs."""
        space = _new_space()
        with self._engine.writing([]) as connection, self._engine.creating_space(connection, space) as inside:
            create_ledger(inside)
        try:
            yield space
        finally:
            self._engine.erase_space(space)

    def _create(self, user: str) -> str:
        with self._engine.writing([LEDGER_OWNER]) as connection:
            if (space := _read(connection, user).get(user)) is None:
                space = _new_space()
                _users.create(connection, checkfirst=True)
                connection.execute(_users.insert().values(name=user, space=space))
                with self._engine.creating_space(connection, space) as inside:
                    create_ledger(inside)
        self._known[user] = space
        return space


def _new_space() -> str:
    return f"kota_user_{os.urandom(12).hex()}"


def _read(connection: sa.Connection, user: str | None = None) -> dict[str, str]:
    if not sa.inspect(connection).has_table(_users.name):
        return {}
    query = _users.select() if user is None else _users.select().filter_by(name=user)
    spaces = {row.name: row.space for row in connection.execute(query)}
    if not all(map(_SPACE.fullmatch, spaces.values())):  # they go into paths and statements
        raise StorageError(f"Database: the table {_users.name} was edited. Restore an export into a new database.")
    return spaces
