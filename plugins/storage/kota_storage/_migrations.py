"""The ledger of each owner's schema version and tables, and the running of migrations."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from ._errors import StorageError
from ._text_index import INDEX_SUFFIX
from ._transaction import Migration

# The ledger's own row, under a reserved key. It is also the lock that every change of schema takes.
LEDGER_OWNER = "kota"
LEDGER_VERSION = 1

_ledger = sa.Table(
    "kota_schema",
    sa.MetaData(),
    sa.Column("owner", sa.Text, primary_key=True),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("tables", sa.JSON, nullable=False),
)


class Schema(NamedTuple):
    version: int
    tables: list[str]


NO_SCHEMA = Schema(0, [])


def read_schemas(connection: sa.Connection) -> dict[str, Schema]:
    if not sa.inspect(connection).has_table(_ledger.name):
        return {}
    schemas = {row.owner: Schema(row.version, row.tables) for row in connection.execute(_ledger.select())}
    refuse_newer(LEDGER_OWNER, schemas.pop(LEDGER_OWNER, NO_SCHEMA).version, LEDGER_VERSION)
    return schemas


def read_version(connection: sa.Connection, owner: str) -> int:
    return connection.scalar(sa.select(_ledger.c.version).where(_ledger.c.owner == owner)) or 0


def refuse_newer(owner: str, stored: int, known: int) -> None:
    if stored > known:
        raise StorageError(
            f"Database: the data of '{owner}' comes from a newer release (schema {stored}; this one has {known}). "
            "Nothing was changed. Upgrade KOTA and its plugins, and restart it."
        )


def refuse_any_newer(schemas: Mapping[str, Schema], known: Mapping[str, Sequence[Migration]]) -> None:
    for owner in sorted(schemas.keys() & known.keys()):
        refuse_newer(owner, schemas[owner].version, len(known[owner]))


def migrate(connection: sa.Connection, owner: str, migrations: Sequence[Migration]) -> Schema:
    """Run the migrations that have not run yet. The caller holds the locks of the ledger and the owner."""
    schema = read_schemas(connection).get(owner, NO_SCHEMA)
    refuse_newer(owner, schema.version, len(migrations))
    if schema.version == len(migrations):
        return schema

    # Alembic is slow to import, and most starts have nothing to migrate.
    from alembic import migration, operations

    if not sa.inspect(connection).has_table(_ledger.name):
        create_ledger(connection)
    others = _table_names(connection) - set(schema.tables)
    op = operations.Operations(migration.MigrationContext.configure(connection))
    for step in migrations[schema.version :]:
        step(op)
    schema = Schema(len(migrations), sorted(_table_names(connection) - others))
    _record(connection, owner, schema)
    return schema


def create_ledger(connection: sa.Connection) -> None:
    _ledger.create(connection)
    _record(connection, LEDGER_OWNER, Schema(LEDGER_VERSION, []))


def drop(connection: sa.Connection, owner: str, tables: Sequence[sa.Table]) -> None:
    """Remove an owner's tables, given in the order of their references, with their text indexes."""
    quote = connection.dialect.identifier_preparer.quote
    for table in reversed(tables):
        table.drop(connection)
        for column in table.columns:
            connection.exec_driver_sql(f"DROP TABLE IF EXISTS {quote(f'{table.name}_{column.name}{INDEX_SUFFIX}')}")
    connection.execute(_ledger.delete().where(_ledger.c.owner == owner))


def _record(connection: sa.Connection, owner: str, schema: Schema) -> None:
    connection.execute(_ledger.delete().where(_ledger.c.owner == owner))
    connection.execute(_ledger.insert().values(owner=owner, version=schema.version, tables=schema.tables))


def _table_names(connection: sa.Connection) -> set[str]:
    return {name for name in sa.inspect(connection).get_table_names() if INDEX_SUFFIX not in name}
