"""A question about data shares no word with the tool that would answer it, since that one takes any SQL."""

import re

from kota_core import Tool

SQL_QUERY = "run a read-only SQL SELECT query on a database"

_ASKS_FOR_FIGURES = re.compile(
    r"\b(how many|number of|counts?|totals?|sum|average|median|top|highest|lowest|largest|biggest|most|fewest|per"
    r"|grouped by|breakdown|rows|records)\b",
    re.I,
)
_SAYS_SQL = re.compile(r"(?i:(?<!no)sql)|\bSELECT\b")
_STATEMENT_FIELDS = ("sql", "query", "statement")


def asks_for_figures(query: str) -> bool:
    return bool(_ASKS_FOR_FIGURES.search(query))


def runs_sql(tool: Tool) -> bool:
    fields = (tool.definition.get("inputSchema") or {}).get("properties") or {}
    text = f"{tool.own_name} {str(tool.definition.get('description'))[:300]}"
    return "sql" in fields or (any(name in fields for name in _STATEMENT_FIELDS) and bool(_SAYS_SQL.search(text)))
