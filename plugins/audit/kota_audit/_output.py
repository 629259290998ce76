"""Printing records as they come, so that memory does not grow with their number."""

import csv
import io
import itertools
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TextIO

from kota_core import JSON, printable

FORMATS = ("csv", "jsonl")
_ROWS_AT_A_TIME = 1000
_SHOWN_CHARACTERS = 100
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠")


def in_pages(records: Iterable[JSON]) -> Iterator[list[JSON]]:
    remaining = iter(records)
    while page := list(itertools.islice(remaining, _ROWS_AT_A_TIME)):
        yield page


def export(records: Iterable[JSON], form: str) -> None:
    _write(sys.stdout, records, form, with_heading=True)


def exported(records: Iterable[JSON], form: str, *, with_heading: bool = True) -> str:
    """As `--format` prints them: `csv` or `jsonl`."""
    _write(text := io.StringIO(), records, form, with_heading=with_heading)
    return text.getvalue()


def _write(file: TextIO, records: Iterable[JSON], form: str, *, with_heading: bool) -> None:
    if form == "jsonl":
        for record in records:
            print(json.dumps(record), file=file)
        return
    table = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    clean: Callable[[str], str] = printable if file.isatty() else str
    for number, record in enumerate(records):
        table.writerows([list(record)] * (number == 0 and with_heading))
        table.writerow([_as_cell(value, clean) for value in record.values()])


def _as_cell(value: object, clean: Callable[[str], str]) -> object:
    if not isinstance(value, str | dict | list):
        return value
    text = clean(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    # A spreadsheet would run it.
    return f"'{text}" if text.startswith(_FORMULA_STARTS) or text.lstrip().startswith(_FORMULA_STARTS) else text


def print_json_with(rest: JSON, key: str, records: Iterable[JSON]) -> None:
    print(f'{{"{key}": [', end="")
    for number, record in enumerate(records):
        print(",\n " if number else "\n ", json.dumps(record), end="")
    print("\n]", *(f", {json.dumps(name)}: {json.dumps(value)}" for name, value in rest.items()), "}", sep="")


def shortened(value: object) -> str | None:
    """On one line. `kota audit --show` has all of it."""
    if value is None:
        return None
    text = " ".join(value.split()) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}…"
