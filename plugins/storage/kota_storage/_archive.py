"""Export and restore. An archive is JSON Lines: the owner's part, and then one for each user.

A part is a header, then each table and its rows, then the count of rows.
"""

import base64
import contextlib
import datetime as dt
import decimal
import itertools
import json
import tempfile
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import IO, Any

import sqlalchemy as sa

from kota_core import JSON, KotaError, check_user_name

from ._backend import Backend
from ._errors import PartlyRestored, StorageError
from ._migrations import LEDGER_OWNER, Schema, drop, migrate, read_schemas, refuse_any_newer, refuse_newer
from ._reflection import Instant, reflect

_FORMAT, _FORMAT_WITHOUT_USERS = 2, 1
_NOT_AN_EXPORT = "it was not written by `kota export`."
_CUT_SHORT = "it is cut short or was edited: its count of rows does not match. Export it again."
_BATCH = 1000
_DECODERS: list[tuple[type, Callable[[Any], Any]]] = [
    (Instant, dt.datetime.fromisoformat),
    (sa.Date, dt.date.fromisoformat),
    (sa.Time, dt.time.fromisoformat),
    (sa.LargeBinary, base64.b64decode),
    (sa.Float, float),
    (sa.Numeric, decimal.Decimal),
]


Counts = dict[str | None, dict[str, int]]
"""Rows by user, with None for the gateway's owner, and then by bundle."""


def export(backend: Backend, output: IO[bytes], only: str | None = None) -> Counts:
    """Write every bundle's tables, of disabled and uninstalled ones too. `only` names one user."""

    def write(record: object) -> None:
        output.write(json.dumps(record, default=_encode, separators=(",", ":")).encode() + b"\n")

    engine = backend.open()
    spaces = {user: space for user, space in backend.spaces().all().items() if only in (None, user)}
    header = {"kota_export": _FORMAT, "users": list(spaces)} if spaces else {"kota_export": _FORMAT_WITHOUT_USERS}
    # A transaction for each part, since PostgreSQL has not enough locks for all the tables of a large team.
    with engine.reading() as connection:
        counts: Counts = {None: _write_part(connection, header, {} if only else read_schemas(connection), write)}
    for user, space in spaces.items():
        with engine.reading(space) as connection:
            counts[user] = _write_part(connection, {"user": user}, read_schemas(connection), write)
    return counts


def _write_part(
    connection: sa.Connection, header: JSON, schemas: dict[str, Schema], write: Callable[[object], None]
) -> dict[str, int]:
    schemas = dict(sorted(schemas.items()))
    write({**header, "versions": {owner: schema.version for owner, schema in schemas.items()}})
    counts = dict.fromkeys(schemas, 0)
    for owner, schema in schemas.items():
        for table in reflect(connection, schema.tables).values():
            columns = [column.name for column in table.columns]
            write({"owner": owner, "table": table.name, "columns": columns, "last_id": _last_id(connection, table)})
            query = table.select().order_by(*table.primary_key).execution_options(yield_per=_BATCH)
            for row in connection.execute(query):
                write(list(row))
                counts[owner] += 1
    write({"rows": sum(counts.values())})
    return counts


def restore(backend: Backend, lines: Iterable[str], *, replace: bool, skip: Collection[str]) -> Counts:
    """Load an archive. With users it takes a transaction for each, so all are tried and undone before any is kept."""
    lines = iter(lines)
    head = list(itertools.islice(filter(str.strip, lines), 1))
    lines = itertools.chain(head, lines)
    load = partial(_restore_parts, backend, replace=replace, skip=skip)
    if not _read_users(next(_records(head), None)):
        return load(lines, is_trial=False)
    with tempfile.TemporaryFile("w+", encoding="utf-8") as copy:  # stdin cannot be read twice
        copy.writelines(lines)
        copy.seek(0)
        load(copy, is_trial=True)
        copy.seek(0)
        return load(copy, is_trial=False)


def _restore_parts(
    backend: Backend, lines: Iterable[str], *, is_trial: bool, replace: bool, skip: Collection[str]
) -> Counts:
    records, counts = _records(lines), Counts()
    header = next(records, None)
    users = _read_users(header)
    with contextlib.ExitStack() as stack:
        spare = stack.enter_context(backend.spaces().spare()) if is_trial else None
        for user in (None, *users):
            if user is not None and not (
                isinstance(header := next(records, None), dict) and header.get("user") == user
            ):
                raise StorageError(_CUT_SHORT)
            versions = _read_versions(backend, header, skip)
            space = user and ((backend.spaces().find(user) or spare) if is_trial else backend.spaces().of(user))
            try:
                with backend.open().writing([LEDGER_OWNER, *versions], space) as connection:
                    counts[user] = _restore_part(backend, connection, records, versions, replace=replace, skip=skip)
                    if len(counts) > len(users) and next(records, None) is not None:
                        raise StorageError(_CUT_SHORT)
                    if is_trial:
                        connection.rollback()
            except StorageError as error:
                if is_trial or user is None:
                    raise StorageError(f"for the user {user}, {error}" if user else str(error)) from None
                raise PartlyRestored(
                    f"The restore stopped at the user {user}: {error} Those before were restored. "
                    "Run it again with --replace."
                ) from None
    return counts


def _restore_part(
    backend: Backend,
    connection: sa.Connection,
    records: Iterator[Any],
    versions: dict[str, int],
    *,
    replace: bool,
    skip: Collection[str],
) -> dict[str, int]:
    known = backend.migrations
    for owner, schema in read_schemas(connection).items():
        if owner in versions:
            present = list(reflect(connection, schema.tables).values())
            if not replace and any(connection.execute(table.select().limit(1)).first() for table in present):
                raise StorageError(f"'{owner}' already has data here. Add --replace to discard it, or --skip it.")
            drop(connection, owner, present)
    # Rows go into the schema that they came from, and the later migrations then carry them forward.
    tables = {
        owner: reflect(connection, migrate(connection, owner, known[owner][:version]).tables)
        for owner, version in versions.items()
    }
    for owned in tables.values():
        for table in reversed(owned.values()):
            connection.execute(table.delete())  # The archive has the rows that a migration seeds.
    try:
        counts = _load(connection, records, tables, skip)
    except (LookupError, TypeError, ValueError, ArithmeticError) as error:
        raise StorageError(f"it does not fit the tables that it names ({error!r}). Export it again.") from None
    for owner in versions:
        migrate(connection, owner, known[owner])
    return counts


def _records(lines: Iterable[str]) -> Iterator[Any]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                yield json.loads(line)
            except ValueError:
                raise StorageError(f"line {number} is not JSON. Give a whole file from `kota export`.") from None


def _read_users(header: Any) -> list[str]:
    match header:
        case {"kota_export": int(format), **rest}:
            refuse_newer("kota export", format, _FORMAT)
            users = rest.get("users", [])
            if isinstance(users, list) and all(map(_is_user, users)) and len(set(users)) == len(users):
                return users
    raise StorageError(_NOT_AN_EXPORT)


def _is_user(name: object) -> bool:
    try:
        return isinstance(name, str) and bool(check_user_name(name))
    except KotaError:
        return False


def _read_versions(backend: Backend, header: Any, skip: Collection[str]) -> dict[str, int]:
    versions = header.get("versions")
    if not (isinstance(versions, dict) and all(isinstance(version, int) for version in versions.values())):
        raise StorageError(_NOT_AN_EXPORT)
    versions = {owner: version for owner, version in versions.items() if owner not in skip}
    if missing := sorted(versions.keys() - backend.migrations.keys()):
        raise StorageError(
            f"it holds data of bundles that are not installed and enabled here: {', '.join(missing)}. "
            "Enable them, or leave each out with --skip KEY."
        )
    refuse_any_newer({owner: Schema(version, []) for owner, version in versions.items()}, backend.migrations)
    return versions


def _load(
    connection: sa.Connection, records: Iterator[Any], tables: dict[str, dict[str, sa.Table]], skip: Collection[str]
) -> dict[str, int]:
    counts = dict.fromkeys(tables, 0)
    seen = 0
    record = next(records, None)
    while isinstance(record, dict) and "table" in record:
        heading = record
        table = None if heading["owner"] in skip else tables[heading["owner"]][heading["table"]]
        decoders = {} if table is None else {name: _decoder(table.c[name]) for name in heading["columns"]}
        batch: list[dict[str, Any]] = []
        while isinstance(record := next(records, None), list):
            seen += 1
            if table is not None:
                counts[heading["owner"]] += 1
                cells = zip(decoders.items(), record, strict=True)
                batch.append({name: None if value is None else decode(value) for (name, decode), value in cells})
                if len(batch) == _BATCH:
                    connection.execute(table.insert(), batch)
                    batch = []
        if table is not None:
            if batch:
                connection.execute(table.insert(), batch)
            _continue_ids(connection, table, heading["last_id"])
    if record != {"rows": seen}:
        raise StorageError(_CUT_SHORT)
    return counts


def _encode(value: object) -> str:
    if isinstance(value, dt.date | dt.time):
        return value.isoformat()
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, decimal.Decimal | uuid.UUID):
        return str(value)
    raise StorageError(f"A column of {type(value).__name__} values cannot be exported.")


def _decoder(column: sa.Column[Any]) -> Callable[[Any], Any]:
    return next((decode for kind, decode in _DECODERS if isinstance(column.type, kind)), lambda value: value)


# Ids are carried on from the highest ever given, not the highest left: other data may name a deleted row.
def _last_id(connection: sa.Connection, table: sa.Table) -> int | None:
    if table.autoincrement_column is None:
        return None
    last_id: int | None = None
    if connection.dialect.name == "postgresql":
        last_id = connection.scalar(sa.select(sa.func.pg_sequence_last_value(_sequence(connection, table))))
    elif _has_sqlite_sequences(connection):
        last_id = connection.scalar(sa.text("SELECT seq FROM sqlite_sequence WHERE name = :name"), {"name": table.name})
    return last_id


def _continue_ids(connection: sa.Connection, table: sa.Table, last_id: int | None) -> None:
    if table.autoincrement_column is None:
        return
    last_id = max(last_id or 0, connection.scalar(sa.select(sa.func.max(table.autoincrement_column))) or 0)
    if last_id and connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.setval(_sequence(connection, table), last_id)))
    elif last_id and _has_sqlite_sequences(connection):
        values = {"name": table.name, "seq": last_id}
        connection.execute(sa.text("DELETE FROM sqlite_sequence WHERE name = :name"), values)
        connection.execute(sa.text("INSERT INTO sqlite_sequence (name, seq) VALUES (:name, :seq)"), values)


def _sequence(connection: sa.Connection, table: sa.Table) -> sa.ColumnElement[Any]:
    from sqlalchemy.dialects.postgresql import REGCLASS

    assert table.autoincrement_column is not None
    name = connection.dialect.identifier_preparer.quote(table.name)
    return sa.cast(sa.func.pg_get_serial_sequence(name, table.autoincrement_column.name), REGCLASS)


def _has_sqlite_sequences(connection: sa.Connection) -> bool:
    return bool(connection.scalar(sa.text("SELECT 1 FROM sqlite_master WHERE name = 'sqlite_sequence'")))
