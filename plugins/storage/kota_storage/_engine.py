"""Connections and transactions that behave alike on SQLite and PostgreSQL."""

import contextlib
import functools
import hashlib
import json
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from ._errors import SpaceGone, StorageError
from ._turns import Turn
from ._user_files import IN_USE, UserFiles

LOCK_WAIT_SECONDS = 30
_CHECKPOINT_SECONDS = 0.03
# PostgreSQL has codes for these. SQLite and the driver have only words.
_NUMBER_OUT_OF_RANGE, _PAST_A_LIMIT = "22003", "54"
_PAST_A_LIMIT_IN_WORDS = (
    "too complex",
    "too many SQL variables",
    "too big",
    "tree is too large",
    "number of parameters",
)


class Engine:
    def __init__(self, default: Path, url: str | None, open_user_files: int = 0) -> None:
        address = _read_url(url) if url else sa.URL.create("sqlite", database=str(default))
        self.is_sqlite = address.get_backend_name() == "sqlite"
        if self.is_sqlite:
            path = default.parent / Path(address.database or "").expanduser()
            self.name, self._path = str(path), path
            self._engine = _open_sqlite(path)
            self._files = UserFiles(path, open_user_files, LOCK_WAIT_SECONDS, self._configure_file)
        else:
            self.name = f"{address.database or ''} at {address.host or 'the local socket'}"
            self._engine = _open_postgresql(address)

    @contextlib.contextmanager
    def reading(self, space: str | None = None) -> Iterator[sa.Connection]:
        """One snapshot of the owner's tables, or of a user's space, which waits for no writer."""
        with self._connection(space) as connection:
            connection.exec_driver_sql(
                "BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY"
            )
            if space:
                self._enter(connection, space)
            yield connection

    @contextlib.contextmanager
    def writing(self, owners: Iterable[str], space: str | None = None) -> Iterator[sa.Connection]:
        """A transaction that excludes every other writer of these owners' tables in that space, in any process."""
        with self._connection(space, writes=True) as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s'")
                for owner in sorted(owners):
                    digest = hashlib.sha256(f"{space or 'kota'}:{owner}".encode()).digest()
                    connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({int.from_bytes(digest[:7])})")
            if space:
                self._enter(connection, space)
            yield connection
            connection.commit()

    @contextlib.contextmanager
    def creating_space(self, connection: sa.Connection, space: str) -> Iterator[sa.Connection]:
        """A transaction in a new space. It must be the last thing that `connection` does before it commits."""
        if self.is_sqlite:
            self._files.create(space)
            with self.writing([], space) as inside:
                yield inside
        else:
            connection.exec_driver_sql(f"CREATE SCHEMA {space}")
            self._enter(connection, space)
            yield connection

    def erase_space(self, space: str) -> None:
        if self.is_sqlite:
            self._files.erase(space)
            return
        with self.writing([]) as connection:
            connection.exec_driver_sql(f"DROP SCHEMA IF EXISTS {space} CASCADE")

    def _enter(self, connection: sa.Connection, space: str) -> None:
        if self.is_sqlite:
            if connection.exec_driver_sql("PRAGMA user_version").scalar() != IN_USE:
                raise SpaceGone(self._files.path(space))
            return
        # For this transaction only, as a pooler requires. Alone on the path, so that no name finds the owner's table.
        choose = f"SELECT set_config('search_path', '{space}', true) FROM pg_namespace WHERE nspname = '{space}'"
        if connection.exec_driver_sql(choose).first() is None:
            raise SpaceGone(f"the schema {space}")

    def allow_concurrent_readers(self) -> None:
        """Put SQLite in WAL mode. This writes to the file, so it waits until the versions are known to fit."""
        if not self.is_sqlite:
            return
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        with self._connection() as connection:
            while True:
                try:
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                    return
                except sa.exc.OperationalError as error:
                    # This one statement does not wait for a lock by itself.
                    if "locked" not in str(error.orig) or time.monotonic() > deadline:
                        raise
                    time.sleep(0.01)

    def close(self) -> None:
        self._engine.dispose()
        if self.is_sqlite:
            self._files.close()

    @contextlib.contextmanager
    def _connection(self, space: str | None = None, *, writes: bool = False) -> Iterator[sa.Connection]:
        try:
            with self._connect_to_file(space) if space and self.is_sqlite else self._engine.connect() as connection:
                if not self.is_sqlite:
                    yield connection
                    return
                with contextlib.closing(Turn(self._files.path(space) if space else self._path)) as turn:
                    if writes:
                        turn.wait(LOCK_WAIT_SECONDS)
                    yield connection
                    connection.rollback()
                    if writes or turn.take():  # whoever has the turn will move the log
                        _checkpoint(connection.connection.driver_connection, _CHECKPOINT_SECONDS * writes)
        except sa.exc.StatementError as error:
            if isinstance(error.orig, StorageError):
                raise error.orig from None
            # Later lines of a driver's message quote the row, which may hold a secret.
            cause = str(error.orig).strip().partition("\n")[0]
            raise StorageError(_about_a_value(error.orig, cause) or f"Database {self.name}: {cause}") from None
        except sa.exc.TimeoutError:
            raise StorageError(f"Database {self.name}: every connection is busy. Try again.") from None

    def _configure_file(self, connection: sqlite3.Connection) -> None:
        if add_functions := self._engine.dialect.on_connect():  # such as REGEXP, which the owner's connections have
            add_functions(connection)
        _configure(connection)

    def _connect_to_file(self, space: str) -> sa.Connection:
        """Through the one engine, whose compiled statements then serve every user."""
        try:
            lent: Any = self._files.lend(space)
        except sqlite3.Error as error:
            path = self._files.path(space)
            raise (StorageError(f"Database {path}: {error}") if path.exists() else SpaceGone(path)) from None
        return sa.Connection(self._engine, sa.NullPool(lambda: lent, dialect=self._engine.dialect).connect())


def _checkpoint(connection: Any, patience: float) -> None:
    """Move what SQLite's log holds into the file, so that a copy of the file alone is whole.

    Each transaction ends so, since a process may be killed at any time. A reader holds back what was written after it
    began, so a writer waits only briefly, and the reader moves the rest.
    """
    deadline, wanted = time.monotonic() + patience, -1
    with contextlib.suppress(sqlite3.Error):  # as on a full disk; the log keeps it
        while True:
            is_busy, logged, moved = connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
            wanted = logged if wanted < 0 else min(wanted, logged)
            if (not is_busy and moved >= wanted) or time.monotonic() >= deadline:
                return
            time.sleep(0.001)


def _about_a_value(error: BaseException | None, cause: str) -> str | None:
    """What to say if the fault lies with what the caller gave, and not with the database."""
    state = str(getattr(error, "sqlstate", ""))
    if isinstance(error, OverflowError) or state == _NUMBER_OUT_OF_RANGE:
        return "A number is too large to store. Use a smaller one."
    if "NUL (0x00)" in cause:
        return "Text with a NUL character cannot be stored or searched for. Remove it."
    if state.startswith(_PAST_A_LIMIT) or any(words in cause for words in _PAST_A_LIMIT_IN_WORDS):
        return "A name, a search or a list is too long for the database. Make it shorter."
    return None


def _read_url(url: str) -> sa.URL:
    try:
        address = sa.make_url(url.strip())
    except (sa.exc.ArgumentError, ValueError):
        address = None
    if address and address.get_backend_name() in ("postgres", "postgresql"):
        # The rest of such a password would be looked up as a host, and be named in errors.
        if "@" in f"{address.host}{address.database}":
            raise StorageError("KOTA_DATABASE_URL: write an @ in the password as %40.")
        return address.set(drivername="postgresql+psycopg")
    if address and address.get_backend_name() == "sqlite" and address.database not in (None, "", ":memory:"):
        return address
    raise StorageError("KOTA_DATABASE_URL: write postgresql://USER:PASSWORD@HOST/DATABASE or sqlite:///PATH.")


def _encode_json(value: object) -> str:
    try:
        return json.dumps(value, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        raise StorageError(f"The value is not JSON: {error}") from None


_create_engine = functools.partial(sa.create_engine, hide_parameters=True, json_serializer=_encode_json)


def _open_sqlite(path: Path) -> sa.Engine:
    if sqlite3.sqlite_version_info < (3, 35):  # the first with RETURNING
        raise StorageError(
            f"Database {path}: this Python has SQLite {sqlite3.sqlite_version}, and KOTA needs 3.35 or later. "
            "Install KOTA on another Python, as with uv's --managed-python, or set KOTA_DATABASE_URL to PostgreSQL."
        )
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Only a new file is opened here: closing an existing one would drop this process's locks on it.
        with contextlib.suppress(FileExistsError):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    except OSError as error:
        raise StorageError(f"Database {path}: {error.strerror}. Make it writable, or set KOTA_HOME.") from None
    engine = _create_engine(
        sa.URL.create("sqlite", database=str(path)),
        connect_args={"timeout": LOCK_WAIT_SECONDS, "isolation_level": None},
        max_overflow=-1,
    )
    sa.event.listen(engine, "connect", lambda connection, _: _configure(connection))
    return engine


def _configure(connection: sqlite3.Connection) -> None:
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")  # only some builds overwrite what was erased or masked
    # SQLite's own lower() knows only ASCII.
    connection.create_function("lower", 1, _lower, deterministic=True)


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _open_postgresql(address: sa.URL) -> sa.Engine:
    # No prepared statements: a search needs a plan for its own words, and poolers do not all carry them.
    options: dict[str, Any] = {"prepare_threshold": None, "client_encoding": "utf8"}
    if "connect_timeout" not in address.query:
        options["connect_timeout"] = 5
    try:
        return _create_engine(address, connect_args=options, pool_pre_ping=True)
    except ImportError:
        raise StorageError(
            "KOTA_DATABASE_URL names PostgreSQL, but its driver is missing. Install psycopg[binary] beside KOTA."
        ) from None
