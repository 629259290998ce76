"""`kota audit`."""

import contextlib
import json
import re
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Awaitable
from datetime import UTC, datetime, timedelta

from kota_audit._history import History
from kota_core import JSON, Gateway, KotaError, print_json, print_table, printable

_FILTERS = ("caller", "user", "client", "source", "name", "outcome")
_DURATION = re.compile(r"(\d{1,6}(?:\.\d+)?) ?(s|m|h|d|w)(?:ec|econd|in|inute|r|our|ay|eek)?s? ?")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_MOST_RECORDS = 1_000_000
_FOLLOW_SECONDS = 0.25
_SHOWN_CHARACTERS, _SHOWN_UNUSED = 100, 20


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--caller", metavar="GLOB", help="such as token:ci or 'jwt:*'; '!GLOB' excludes, here and below"
    )
    parser.add_argument("--user", metavar="USER", help="the user that the caller is, by their exact name")
    parser.add_argument("--client", metavar="GLOB", help="the name that the client gave, such as 'claude*'")
    parser.add_argument("--server", dest="source", metavar="GLOB", help="of the server or bundle")
    parser.add_argument("--name", metavar="GLOB", help="of the tool, prompt or resource")
    parser.add_argument("--outcome", choices=["ok", "error", "denied", "cancelled"])
    parser.add_argument("--since", type=instant, metavar="TIME", help="such as 1h, 30m, 7d or 2026-03-01T09:00Z")
    parser.add_argument("-n", "--limit", type=int, default=100, help="how many of the last records; default 100")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("-f", "--follow", action="store_true", help="go on showing calls as they end")
    mode.add_argument("--totals", action="store_true", help="sum by tool and server, and name the tools never used")
    mode.add_argument("--show", type=int, metavar="ID", help="one record in full")


def instant(text: str) -> datetime:
    """A time as people type it, for the `type` of a command's argument."""
    words = text.strip().lower().removesuffix(" ago")
    with contextlib.suppress(ValueError, OverflowError):
        if words and not _DURATION.sub("", words):
            parts = (timedelta(**{_UNITS[unit]: float(count)}) for count, unit in _DURATION.findall(words))
            return datetime.now(UTC) - sum(parts, timedelta())
        return datetime.fromisoformat(words.upper()).astimezone()
    raise ArgumentTypeError("expected a duration like 1h, or a date or time like 2026-03-01T09:00Z")


async def _totals(gateway: Gateway, arguments: Namespace, globs: dict[str, str]) -> None:
    with contextlib.redirect_stdout(sys.stderr):
        async with gateway:  # for the catalog
            totals = gateway.service(History).totals(arguments.since, globs)
    if arguments.json:
        print_json(totals)
        return
    for heading, key, rows in (("TOOL", "name", totals["tools"]), ("SERVER OR BUNDLE", "source", totals["sources"])):
        cells = [
            (r[key], r["calls"], r["errors"], round(r["duration_ms"] / r["calls"]), r["result_bytes"]) for r in rows
        ]
        print_table([heading, "CALLS", "ERRORS", "MEAN MS", "RESULT BYTES"], cells)
        print()
    if unused := totals["unused"]:
        print_table(["LISTED, NEVER USED", "TOKENS"], [(row["name"], row["tokens"]) for row in unused[:_SHOWN_UNUSED]])
        cost = f"{len(unused)} unused tools cost {sum(row['tokens'] for row in unused):,} tokens in every list."
        print(f"{cost} --json names them all, and `kota disable NAME` takes one out.")


def run(gateway: Gateway, arguments: Namespace) -> Awaitable[None] | None:
    history = gateway.service(History)
    globs = {column: glob for column in _FILTERS if (glob := getattr(arguments, column))}
    if not history.records_owner and not arguments.json:
        print('Your own calls are recorded only with record = "all" under [audit] in kota.toml.', file=sys.stderr)
    if arguments.totals:
        return _totals(gateway, arguments, globs)
    if arguments.show is not None:
        if (record := history.one(arguments.show)) is None:
            raise KotaError(f"There is no record {arguments.show}. It may have expired.")
        print_json(record)
    elif arguments.follow:
        _follow(history, arguments, globs)
    else:
        _list(history, arguments, globs)
    return None


def _list(history: History, arguments: Namespace, globs: dict[str, str]) -> None:
    limit = min(max(arguments.limit, 1), _MOST_RECORDS)
    records = history.latest(limit + 1, arguments.since, globs)
    more, records = len(records) > limit, records[-limit:]
    if arguments.json:
        print_json({"records": records, "more": more})
    elif records:
        columns = ["id", "at", "caller", "client", "name", "outcome", "duration_ms", "result_bytes"]
        columns += [
            column for column in ("user", "via", "arguments", "error") if any(record[column] for record in records)
        ]
        print_table([column.upper() for column in columns], [[_cell(each, key) for key in columns] for each in records])
        if more:
            print("There are earlier records. Raise --limit, or narrow the search.", file=sys.stderr)
    else:
        print("No record matches.")


def _follow(history: History, arguments: Namespace, globs: dict[str, str]) -> None:
    seen, limit = 0, min(max(arguments.limit, 1), _MOST_RECORDS)
    while True:
        last = history.last_id()
        for record in history.latest(limit, arguments.since, globs, after=seen) if last > seen else ():
            last = max(last, record["id"])
            words = [_cell(record, key) for key in ("at", "caller", "client", "name", "outcome")]
            words += [
                f"{record['duration_ms']:.0f} ms",
                f"{record['result_bytes'] or 0:,} B",
                _cell(record, "arguments"),
                _cell(record, "error"),
            ]
            line = " ".join(printable("  ".join(str(word) for word in words if word)).splitlines())
            print(json.dumps(record) if arguments.json else line, flush=True)
        seen, limit = last, _MOST_RECORDS
        time.sleep(_FOLLOW_SECONDS)


def _cell(record: JSON, key: str) -> object:
    if key == "at":
        return datetime.fromisoformat(record[key]).astimezone().strftime("%Y-%m-%d %H:%M:%S")
    if key not in ("arguments", "error") or record[key] is None:
        return record[key]
    text = (
        " ".join(record[key].split()) if isinstance(record[key], str) else json.dumps(record[key], ensure_ascii=False)
    )
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}…"
