"""Export and restore. An archive is JSON Lines: a header, then each table and its rows, then the count of rows."""

import base64
import datetime as dt
import decimal
import json
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import IO, Any

import sqlalchemy as sa

from ._backend import Backend
from ._errors import StorageError
from ._migrations import LEDGER_OWNER, Schema, drop, migrate, read_schemas, refuse_any_newer, refuse_newer
from ._reflection import Instant, reflect

_FORMAT = 1
_BATCH = 1000
_DECODERS: list[tuple[type, Callable[[Any], Any]]] = [
    (Instant, dt.datetime.fromisoformat),
    (sa.Date, dt.date.fromisoformat),
    (sa.Time, dt.time.fromisoformat),
    (sa.LargeBinary, base64.b64decode),
    (sa.Float, float),
    (sa.Numeric, decimal.Decimal),
]


def export(backend: Backend, output: IO[bytes]) -> dict[str, int]:
    """Write one snapshot of every owner's tables, disabled and uninstalled owners too. Returns rows by owner."""

    def write(record: object) -> None:
        output.write(json.dumps(record, default=_encode, separators=(",", ":")).encode() + b"\n")

    with backend.open().reading() as connection:
        schemas = dict(sorted(read_schemas(connection).items()))
        write({"kota_export": _FORMAT, "versions": {owner: schema.version for owner, schema in schemas.items()}})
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


def restore(backend: Backend, lines: Iterable[str], *, replace: bool, skip: Collection[str]) -> dict[str, int]:
    """Load an archive in one transaction. Returns rows by owner."""
    records = _records(lines)
    versions = {owner: version for owner, version in _read_header(next(records, None)).items() if owner not in skip}
    known = backend.migrations
    if missing := sorted(versions.keys() - known.keys()):
        raise StorageError(
            f"it holds data of bundles that are not installed and enabled here: {', '.join(missing)}. "
            "Enable them, or leave each out with --skip KEY."
        )
    refuse_any_newer({owner: Schema(version, []) for owner, version in versions.items()}, known)

    with backend.open().writing([LEDGER_OWNER, *versions]) as connection:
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


def _read_header(header: Any) -> dict[str, int]:
    match header:
        case {"kota_export": int(format), **rest}:
            refuse_newer("kota export", format, _FORMAT)
            versions = rest.get("versions")
            if isinstance(versions, dict) and all(isinstance(version, int) for version in versions.values()):
                return versions
    raise StorageError("it was not written by `kota export`.")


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
    if record != {"rows": seen} or next(records, None) is not None:
        raise StorageError("it is cut short or was edited: its count of rows does not match. Export it again.")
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
