"""Full-text search: FTS5 on SQLite, GIN on PostgreSQL. Words are cut and stemmed here, so both find the same rows."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import sqlalchemy as sa
    from alembic.operations import Operations

INDEX_SUFFIX = "__fts"
_LONGEST_TERM = 64
# Chinese, Japanese and Thai are written without spaces, so each of their characters is a term.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = f"[{_UNSPACED}]|[^\\W_{_UNSPACED}]+"


def search_terms(text: str) -> list[str]:
    """The distinct terms of a text, without case, accents or English endings."""
    letters = unicodedata.normalize("NFKD", text).casefold()
    if not letters.isascii():
        letters = "".join(letter for letter in letters if not unicodedata.category(letter).startswith("M"))
    return list(dict.fromkeys(_stem(word[:_LONGEST_TERM]) for word in re.findall(_WORD, letters)))


@functools.lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    import snowballstemmer  # type: ignore[import-untyped]

    # Porter's algorithm is frozen, so stored terms stay valid. A stemmer holds state, so threads share none.
    return snowballstemmer.stemmer("porter").stemWord(word) or word


def add_text_index(op: Operations, table: str, column: str) -> None:
    """In a migration, index a text column that holds `" ".join(search_terms(text))`. It needs an integer `id`."""
    quote = op.get_bind().dialect.identifier_preparer.quote
    name = f"{table}_{column}{INDEX_SUFFIX}"
    index, source, terms = quote(name), quote(table), quote(column)
    if op.get_bind().dialect.name == "postgresql":
        vector = quote(column + INDEX_SUFFIX)
        op.execute(
            f"ALTER TABLE {source} ADD COLUMN {vector} tsvector "
            f"GENERATED ALWAYS AS (array_to_tsvector(string_to_array({terms}, ' '))) STORED"
        )
        op.execute(f"CREATE INDEX {index} ON {source} USING gin ({vector}) WITH (fastupdate = off)")
        return
    op.execute(
        f"CREATE VIRTUAL TABLE {index} USING fts5"
        f"({terms}, content={source}, content_rowid=id, tokenize=ascii, detail=none)"
    )
    op.execute(f"INSERT INTO {index} ({index}) VALUES ('rebuild')")
    add = f"INSERT INTO {index} (rowid, {terms}) VALUES (new.id, new.{terms});"
    remove = f"INSERT INTO {index} ({index}, rowid, {terms}) VALUES ('delete', old.id, old.{terms});"
    for event, body in (("INSERT", add), ("DELETE", remove), ("UPDATE", remove + add)):
        op.execute(f"CREATE TRIGGER {quote(f'{name}_{event.lower()}')} AFTER {event} ON {source} BEGIN {body} END")


def select_matches(dialect: str, column: sa.Column[Any], terms: Sequence[str]) -> sa.Select[Any]:
    import sqlalchemy as sa

    table = column.table
    if not terms or not all(re.fullmatch(_WORD, term) for term in terms):
        return table.select().where(sa.false())
    if dialect == "postgresql":
        from sqlalchemy.dialects.postgresql import TSQUERY

        query = sa.cast(" & ".join(f"'{term}'" for term in terms), TSQUERY)
        return table.select().where(sa.column(column.name + INDEX_SUFFIX).op("@@")(query)).order_by(table.c.id.desc())
    name = f"{table.name}_{column.name}{INDEX_SUFFIX}"
    index = sa.table(name, sa.column("rowid"), sa.column(name))
    return (
        table.select()
        .select_from(index.join(table, table.c.id == index.c.rowid))
        .where(index.c[name].op("MATCH")(" ".join(f'"{term}"' for term in terms)))
        .order_by(index.c.rowid.desc())
    )
