"""What a bundle holds while it migrates, reads or writes its tables."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from ._errors import StorageError
from ._text_index import select_matches

if TYPE_CHECKING:
    import sqlalchemy as sa
    from alembic.operations import Operations

    Query = sa.Select[*tuple[Any, ...]]

Migration: TypeAlias = "Callable[[Operations], None]"
Row = dict[str, Any]
Limit = Annotated[int, {"minimum": 1, "maximum": 200}]
Offset = Annotated[int, {"minimum": 0}]

_LARGEST_INTEGER = 2**31 - 1


class Transaction:
    def __init__(self, connection: sa.Connection, tables: Mapping[str, sa.Table]) -> None:
        self.connection = connection
        self.tables = tables

    def rows(self, query: sa.Executable) -> list[Row]:
        return [dict(row) for row in self.connection.execute(query).mappings()]

    def first(self, query: Query) -> Row | None:
        return next(iter(self.rows(query.limit(1))), None)

    def require(self, table: sa.Table, id: int | str) -> Row:
        """The row with this `id`, or an error that a model can act on."""
        fits = not isinstance(id, int) or abs(id) <= _LARGEST_INTEGER
        if fits and (row := self.first(table.select().where(table.c.id == id))):
            return row
        raise StorageError(f"Not found: nothing in {table.name} has the id {id!r:.80}. List them to see their ids.")

    def insert(self, table: sa.Table, values: Mapping[str, Any]) -> Row:
        return self.rows(table.insert().values(dict(values)).returning(table))[0]

    def update(self, table: sa.Table, id: int | str, values: Mapping[str, Any]) -> Row:
        """Change a row that must exist, and return it."""
        self.require(table, id)
        return self.rows(table.update().where(table.c.id == id).values(dict(values)).returning(table))[0]

    def delete(self, table: sa.Table, id: int | str) -> Row:
        """Remove a row that must exist, and return it."""
        row = self.require(table, id)
        self.connection.execute(table.delete().where(table.c.id == id))
        return row

    def page(self, name: str, query: Query, limit: int, offset: int, show: Callable[[Row], Any]) -> Row:
        """`{name: [show(row), ...]}` for one page of an ordered query, with `next_offset` if more rows follow."""
        if offset > _LARGEST_INTEGER:
            raise StorageError(f"offset: at most {_LARGEST_INTEGER}.")
        rows = self.rows(query.limit(limit + 1).offset(offset))
        page: Row = {name: [show(row) for row in rows[:limit]]}
        if len(rows) > limit:
            page["next_offset"] = offset + limit
        return page

    def matching(self, column: sa.Column[Any], terms: Sequence[str]) -> sa.Select[Any]:
        """A query for the rows whose text index holds all of these `search_terms`, highest `id` first."""
        return select_matches(self.connection.dialect.name, column, terms)


def containing(text: str, *columns: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
    """A condition: each word of the text is somewhere in one of the columns, in any case. It uses no index."""
    import sqlalchemy as sa

    words = text.split()
    if len(words) > 32:
        raise StorageError("A search takes at most 32 words.")
    return sa.and_(
        sa.true(), *(sa.or_(*(column.icontains(word, autoescape=True) for column in columns)) for word in words)
    )
