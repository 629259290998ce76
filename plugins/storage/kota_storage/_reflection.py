"""Tables as the database has them, so that migrations are their only definition."""

import datetime as dt
from typing import Any

import sqlalchemy as sa

from ._errors import StorageError
from ._text_index import INDEX_SUFFIX


class Instant(sa.TypeDecorator[dt.datetime]):
    """Aware datetimes, stored in UTC whether or not the column keeps a zone."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: dt.datetime | None, dialect: sa.Dialect) -> dt.datetime | None:
        if value is None:
            return None
        if value.tzinfo is None:
            raise StorageError("A datetime needs a time zone to be stored.")
        in_utc = value.astimezone(dt.UTC)
        return in_utc if self.timezone else in_utc.replace(tzinfo=None)

    def process_result_value(self, value: dt.datetime | None, dialect: sa.Dialect) -> dt.datetime | None:
        if value is None:
            return None
        return value.astimezone(dt.UTC) if value.tzinfo else value.replace(tzinfo=dt.UTC)


class PortableText(sa.TypeDecorator[str]):
    """Refuses on both engines what either cannot hold, so that every export can be restored."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        if value is None:
            return None
        if "\0" in value:
            raise StorageError("Text with a NUL character cannot be stored. Remove it.")
        try:
            value.encode()
        except UnicodeEncodeError:
            raise StorageError("Text with half of a surrogate pair cannot be stored. Remove it.") from None
        return value


def reflect(connection: sa.Connection, names: list[str]) -> dict[str, sa.Table]:
    """The named tables, each after those that it refers to."""
    metadata = sa.MetaData()
    sa.event.listen(metadata, "column_reflect", _use_portable_type)
    inspector = sa.inspect(connection)
    for name in names:
        columns = [column["name"] for column in inspector.get_columns(name) if INDEX_SUFFIX not in column["name"]]
        sa.Table(name, metadata, autoload_with=connection, include_columns=columns)
    return {table.name: table for table in metadata.sorted_tables if table.name in names}


def _use_portable_type(_inspector: object, _table: object, column: dict[str, Any]) -> None:
    kind = column["type"]
    if isinstance(kind, sa.DateTime):
        column["type"] = Instant(timezone=kind.timezone)
    elif isinstance(kind, sa.JSON):
        column["type"] = type(kind)(none_as_null=True)
    elif isinstance(kind, sa.String) and not isinstance(kind, sa.Enum):
        column["type"] = PortableText()
