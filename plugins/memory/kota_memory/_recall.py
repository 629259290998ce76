"""Finding memories. Every query reads a bounded part of an index, so its cost does not follow the store's size."""

import re
from typing import Any

import kota_core
from kota_storage import Row, Transaction, search_terms

from ._values import fold

_LEAST_CONFIDENCE = 0.6
_MOST_TERMS = 16
_CANDIDATES = 25
_FILLER = (
    "a an and are about at did do does for from how i in is it me my of on or s that the to was what when where which "
    "who why with"
)
_MOST_RELATED = 5
# In "what tea do I usually like to drink?", only "tea" says what the question is about.
_ASKING = (
    "again always am be best can could favorite favourite go had has have her his know like normally often our please "
    "prefer preferred remember remind should tell their typically user usual usually we were would you your"
)
_VERB = re.compile(
    r"\b(?:(?:do|does|did|should) (?:(?:the|my|our) )?\w+|i|we|you|he|she|they|user)"
    r" ((?:(?:\w+ly|always|often) )*\w+(?: to \w+)?)"
)


def query_terms(query: str) -> list[str]:
    terms, filler = search_terms(query), search_terms(_FILLER)
    terms = [term for term in terms if term not in filler] or terms
    if len(terms) > _MOST_TERMS:
        raise kota_core.ToolError(f"query: give at most {_MOST_TERMS} distinct words.")
    return terms


def search(tx: Transaction, terms: list[str], category: str | None, count: int) -> tuple[list[Row], bool]:
    """At least the best `count` rows, and whether they hold every term.

    Rows with all terms in their key come first, then rows with all terms anywhere; within each, the newest first.
    """
    rows = _matches(tx, "key_terms", terms, category, count)
    if len(rows) < count:
        rows |= _matches(tx, "terms", terms, category, count)
    if rows or len(terms) < 2:
        return list(rows.values()), True
    for term in terms:
        rows |= _matches(tx, "terms", [term], category, _CANDIDATES)
    return sorted(rows.values(), key=lambda row: (-_share(terms, row["terms"]), -row["id"])), False


def best_match(tx: Transaction, query: str, category: str | None) -> tuple[Row, float] | None:
    terms, folded, table = query_terms(query), fold(query), tx.tables["memory"]
    key = table.c.folded_key
    candidates = search(tx, terms, category, _CANDIDATES)[0]
    # A misspelled or unfinished key shares no term with its entry, but sorts beside it.
    for beside in (
        table.select().where(key >= folded).order_by(key),
        table.select().where(key < folded).order_by(key.desc()),
    ):
        candidates += tx.rows(_within(beside, table, category).limit(_CANDIDATES))
    subject = _subject(folded, terms)
    scored = [(row, max(_confidence(row, folded, terms), _as_answer(row, subject, terms))) for row in candidates]
    return max((pair for pair in scored if pair[1] >= _LEAST_CONFIDENCE), key=lambda pair: pair[1], default=None)


def related_keys(tx: Transaction, query: str, category: str | None) -> list[str]:
    """For words that matched nothing well: the keys that have some of them, for the caller to judge."""
    if len(query.split()) < 2:
        return []
    return [row["key"] for row in search(tx, query_terms(query), category, _MOST_RELATED)[0][:_MOST_RELATED]]


def _subject(folded: str, terms: list[str]) -> list[str]:
    """The terms of a question without its verb and its way of asking, which a key seldom shares."""
    asking = search_terms(" ".join([_ASKING, *_VERB.findall(folded)]))
    return [term for term in terms if term not in asking]


def _as_answer(row: Row, subject: list[str], terms: list[str]) -> float:
    """The whole subject must be there, or Sam's address would answer a question about Kim's."""
    if _share(subject, row["terms"]) < 1:
        return 0
    by_key = 0.05 * _share(subject, row["key_terms"]) + 0.05 * _share(row["key_terms"].split(), " ".join(subject))
    return round(_LEAST_CONFIDENCE + by_key + 0.1 * _share(terms, row["terms"]), 2)


def _matches(tx: Transaction, column: str, terms: list[str], category: str | None, count: int) -> dict[int, Row]:
    table = tx.tables["memory"]
    query = _within(tx.matching(table.c[column], terms), table, category)
    return {row["id"]: row for row in tx.rows(query.limit(count))}


def _within(query: Any, table: Any, category: str | None) -> Any:
    return query.where(table.c.category == category) if category else query


def _share(terms: list[str], stored: str) -> float:
    return len(set(terms) & set(stored.split())) / len(terms) if terms else 0


def _confidence(row: Row, folded: str, terms: list[str]) -> float:
    import difflib

    if row["folded_key"] == folded:
        return 1.0
    likeness = difflib.SequenceMatcher(None, folded.replace("_", " "), row["folded_key"].replace("_", " ")).ratio()
    is_in_key = _share(terms, row["key_terms"]) == 1 or (len(folded) > 2 and row["folded_key"].startswith(folded))
    # Unrelated keys of one pattern, such as "sam_email" and "kim_email", are alike too; only near-identity counts.
    by_key = 0.85 + 0.1 * likeness if is_in_key else 0.9 * likeness if likeness >= 0.8 else 0
    return round(max(by_key, 0.8 * _share(terms, row["terms"])), 2)
