"""Finding a model's regular expression in linear time, whatever the pattern."""

from bisect import bisect_left
from collections.abc import Callable

from kota_core import ToolError

Finder = Callable[[bytes, int], tuple[int, int] | None]
"""From a text and a position, to the start and the end of the next match."""

_ADVICE = "Use RE2 syntax, and a backslash before special characters."


def finder(pattern: str) -> Finder:
    try:
        import re2  # type: ignore[import-untyped]
    except ImportError:  # it has no wheel for some Macs
        return _by_lines(pattern)
    options = re2.Options()
    options.case_sensitive = options.log_errors = False
    try:
        search = re2.compile(b"(?m)" + pattern.encode(errors="replace"), options).search
    except re2.error as error:
        raise ToolError(f"grep: {error.args[0].decode(errors='replace')}. {_ADVICE}") from None
    return lambda data, start: (match := search(data, start)) and match.span()


def _by_lines(pattern: str) -> Finder:
    """Rust's engine is linear too, but pydantic tells only whether it matches. So the place is found by halving."""
    from pydantic_core import SchemaError, SchemaValidator, core_schema

    try:
        validator = SchemaValidator(core_schema.str_schema(pattern=f"(?i){pattern}", regex_engine="rust-regex"))
    except (SchemaError, UnicodeError) as error:
        raise ToolError(f"grep: {str(error).rpartition('error: ')[2]}. {_ADVICE}") from None

    def holds(piece: bytes) -> bool:
        return validator.isinstance_python(piece.decode(errors="ignore"))

    def span_in(line: bytes) -> tuple[int, int]:
        most = next(size for size in (1 << power for power in range(64)) if holds(line[:size]))
        last = bisect_left(range(min(most, len(line))), True, key=lambda end: holds(line[:end]))
        return last - bisect_left(range(last), True, key=lambda size: holds(line[last - size : last])), last

    def search(data: bytes, start: int) -> tuple[int, int] | None:
        while start < len(data):
            end = newline if (newline := data.find(b"\n", start)) >= 0 else len(data)
            if holds(line := data[start:end]):
                first, last = span_in(line)
                return start + first, start + last
            start = end + 1
        return None

    return search
