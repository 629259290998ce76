"""`sql_reads_only(text)`. The database is not known, so the text must mean a read in each that could take it."""

import contextlib
import logging
import re
from functools import lru_cache

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

LONGEST = 20_000
_MOST_NODES = 10_000
_FREE_STEPS, _STEPS_PER_TOKEN = 2000, 4
_DIALECTS = ("sqlite", "postgres", "mysql", "tsql")

# Databases disagree on where a string, a quoted name or a comment ends. `'\'; DELETE …; --'` is one string in MySQL,
# and holds a statement in SQLite. These are the pieces that all of them cut alike.
_PIECE = re.compile(
    r"""
      (?<![qQ]) ' (?: [^'\\] | \\[^'] )* '
    | " (?: [^"\\] | \\[^"] )* "
    | ` (?: [\w .] | -(?!-) )* `
    | \[ (?: [\w ,.:+] | ' [\w ,.:+%@-]* ' )* \]
    | -- (?: [ \t] [^\r\n]* )? (?: \r?\n | \Z )
    | /\* (?![!+] | M!) (?: [^*/] | \*(?!/) | /(?!\*) )* \*/
    | (?: \d+ (?: \.\d* )? (?: [eE][+-]?\d+ )? | 0[xX][\da-fA-F]+ ) (?![\w.])  # SQL Server cuts 1DELETE in two
    | (?!\d) \w+
    | \$\d+ (?![\w$])
    | -(?!-) | /(?![*/]) | [ \t\r\n(),.;:=<>!+*%|&^~?@]
    """,
    re.VERBOSE,
)
_QUERY_PLAN = re.compile(r"\A\s*explain\s+query\s+plan\s+(?=(?:select|with)\s)", re.IGNORECASE | re.ASCII)
_READS = (exp.Query, exp.Values, exp.Describe, exp.Show)
_EFFECTS = (
    *(exp.DML, exp.DDL, exp.Drop, exp.Alter, exp.Command, exp.Set, exp.Into, exp.Lock, exp.WithTableHint, exp.Hint),
    exp.Pragma,  # SQLite carries out some as it compiles them, and so under EXPLAIN too
    *(exp.PropertyEQ, exp.Operator, exp.NextValueFor, exp.AnonymousAggFunc, exp.ReadCSV, exp.ReadParquet, exp.ToFile),
    *(exp.Predict, exp.GenerateText, exp.GenerateEmbedding, exp.GenerateTable, exp.Secret, exp.DynamicIdentifier),
)
# SQL Server needs no semicolon, so `SELECT 1 DELETE FROM t` is two statements, where others see an alias.
_STATEMENTS = frozenset(
    """alter backup begin checkpoint commit create dbcc declare delete deny drop exec execute grant insert kill merge
    reconfigure restore revert revoke rollback setuser shutdown truncate update updatetext use waitfor writetext
    """.split()  # noqa: SIM905
)
# Built in and without effect, but not known to sqlglot in every dialect.
_PURE = frozenset(
    """age array_to_json char date_part glob hex iif instr json json_agg json_array json_array_elements
    json_array_length json_build_array json_build_object json_each json_group_array json_group_object json_tree
    json_valid jsonb_agg jsonb_array_elements jsonb_array_length jsonb_build_array jsonb_build_object jsonb_each
    julianday now octet_length printf quote row_to_json sqlite_version strftime time to_json to_jsonb total unixepoch
    bm25 cardinality highlight jsonb_object_keys jsonb_typeof make_date pg_relation_size pg_size_pretty
    pg_total_relation_size snippet to_tsquery to_tsvector pragma_foreign_key_list pragma_index_info pragma_index_list
    pragma_table_info pragma_table_list pragma_table_xinfo""".split()  # noqa: SIM905
)
_DESCRIBING_PRAGMAS = ("table_info", "table_xinfo", "index_list", "index_info", "foreign_key_list")

# It would log each statement that it cannot parse, with the user's data.
logging.getLogger("sqlglot").setLevel(logging.CRITICAL)


def sql_reads_only(text: str) -> bool:
    return len(text) <= LONGEST and _reads_only(text)


@lru_cache(64)
def _reads_only(text: str) -> bool:
    text = _QUERY_PLAN.sub("", text)
    return _is_cut_alike(text) and any(_reads_only_in(dialect, text) for dialect in _DIALECTS)


def _is_cut_alike(text: str) -> bool:
    at, is_after_name = 0, False
    while at < len(text):
        if (piece := _PIECE.match(text, at)) is None or (is_after_name and piece[0] == "("):
            return False
        # "Lower"(x) is a function of the user's, which sqlglot would take for lower(x).
        if not piece[0].isspace() and piece[0][:2] not in ("--", "/*"):
            is_after_name = piece[0][0] in '"`[' or (piece[0][0] != "'" and not piece[0].isascii())
        at = piece.end()
    return True


def _reads_only_in(dialect: str, text: str) -> bool:
    try:
        parsed = _parsed(dialect, text)
    except (SqlglotError, RecursionError, ValueError, TypeError, AttributeError, LookupError):
        return False
    statements = [each for each in parsed if each is not None and not isinstance(each, exp.Semicolon)]
    return bool(statements) and all(map(_is_a_read, statements))


def _parsed(name: str, text: str) -> list[exp.Expr | None]:
    """In a bounded number of steps. The parser backtracks, so each level of `struct(struct(…))` multiplies them."""
    dialect = sqlglot.Dialect.get_or_raise(name)
    tokens, parser = dialect.tokenize(text), dialect.parser(max_nodes=_MOST_NODES)
    advance, steps_left = parser._advance, _FREE_STEPS + _STEPS_PER_TOKEN * len(tokens)  # noqa: SLF001

    def counted(times: int = 1) -> None:
        nonlocal steps_left
        if (steps_left := steps_left - 1) < 0:
            raise RecursionError  # it would take a ParseError as a cue to try the next reading
        advance(times)

    with contextlib.suppress(AttributeError):  # its compiled build, which KOTA does not install, cannot be changed
        parser._advance = counted  # type: ignore[method-assign]  # noqa: SLF001
    return parser.parse(tokens, text)


def _is_a_read(statement: exp.Expr) -> bool:
    if isinstance(statement, exp.Pragma):
        inner = statement.this
        is_call = isinstance(inner, exp.Anonymous) and inner.name.lower() in _DESCRIBING_PRAGMAS
        return is_call and all(isinstance(each, exp.Column | exp.Literal) for each in inner.expressions)
    return isinstance(statement, _READS) and not any(map(_has_effect, statement.walk()))


def _has_effect(node: exp.Expr) -> bool:
    if isinstance(node, exp.Identifier):
        is_alias = isinstance(node.parent, exp.Alias | exp.TableAlias) and not node.quoted
        name = node.name.lower()
        # In SQLite, to select from pragma_optimize is to run it.
        is_a_pragma = name.startswith("pragma_") and name not in _PURE
        return name == "nextval" or is_a_pragma or (is_alias and name in _STATEMENTS)
    if isinstance(node, exp.TableSample):  # in PostgreSQL, a method is a function
        return node.text("method").lower() not in ("", "system", "bernoulli")
    if isinstance(node, exp.Func):
        is_qualified = (isinstance(node.parent, exp.Dot) and node.arg_key == "expression") or (
            isinstance(node.parent, exp.Table) and node.parent.args.get("db")
        )
        if is_qualified or (isinstance(node, exp.Anonymous) and node.name.lower() not in _PURE):
            return True
    # Where `a f(x)` reads as an alias with columns, another dialect may see a call.
    return isinstance(node, (*_EFFECTS, exp.Aliases)) or type(node).__name__[:2] in ("AI", "ML")
