"""`kota audit`."""

import contextlib
import json
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Iterator

from kota_audit._history import History
from kota_audit._output import export, in_pages, print_json_with, shortened
from kota_audit._sessions_command import NOT_RECORDED, add_period
from kota_audit._times import local, period
from kota_core import JSON, Gateway, KotaError, print_json, print_table, printable

_FILTERS = ("caller", "user", "client", "source", "name", "outcome")
_USUAL_LIMIT, _MOST_AT_ONCE = 100, 1_000_000
_FOLLOW_SECONDS = 0.25
_SHOWN_UNUSED = 20


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--caller", metavar="GLOB", help="such as token:ci or 'jwt:*'; '!GLOB' excludes, here and below"
    )
    parser.add_argument("--user", metavar="USER", help="the user that the caller is, by their exact name")
    parser.add_argument("--client", metavar="GLOB", help="the name that the client gave, such as 'claude*'")
    parser.add_argument("--server", dest="source", metavar="GLOB", help="of the server or bundle")
    parser.add_argument("--name", metavar="GLOB", help="of the tool, prompt or resource")
    parser.add_argument("--outcome", choices=["ok", "error", "denied", "cancelled"])
    parser.add_argument("--session", metavar="ID", help="one of `kota sessions`")
    add_period(parser)
    about = "only so many of the last records; default 100, or all with --since, --session or --format"
    parser.add_argument("-n", "--limit", type=int, help=about)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("-f", "--follow", action="store_true", help="go on showing calls as they end")
    mode.add_argument("--totals", action="store_true", help="sum by tool and server, and name the tools never used")
    mode.add_argument("--show", type=int, metavar="ID", help="one record in full")


async def _totals(gateway: Gateway, arguments: Namespace, globs: dict[str, str]) -> None:
    with contextlib.redirect_stdout(sys.stderr):
        async with gateway:  # for the catalog
            for toolboxes in gateway.collect("kota_toolboxes"):
                toolboxes.borrow_listings()
            totals = gateway.service(History).totals(arguments.since, globs, until=arguments.until)
    if arguments.format or arguments.json:
        export(totals["tools"], arguments.format) if arguments.format else print_json(totals)
        return
    for heading, key, rows in (("TOOL", "name", totals["tools"]), ("SERVER OR BUNDLE", "source", totals["sources"])):
        cells = [
            (r[key], r["calls"], r["errors"], round(r["duration_ms"] / r["calls"]), r["result_bytes"]) for r in rows
        ]
        print_table([heading, "CALLS", "ERRORS", "MEAN MS", "RESULT BYTES"], cells)
        print()
    if unused := totals["unused"]:
        print_table(["LISTED, NEVER USED", "TOKENS"], [(row["name"], row["tokens"]) for row in unused[:_SHOWN_UNUSED]])
        cost = (
            f"{len(unused)} unused tools cost {sum(row['tokens'] for row in unused):,} tokens in your clients' lists."
        )
        print(f"{cost} --json names them all, and `kota disable NAME` takes one out.")


def run(gateway: Gateway, arguments: Namespace) -> Awaitable[None] | None:
    history = gateway.service(History)
    globs = {column: glob for column in _FILTERS if (glob := getattr(arguments, column))}
    globs |= {"session": history.session(arguments.session)["id"]} if arguments.session else {}
    arguments.since, arguments.until = period(gateway, arguments.since, arguments.until)
    if not history.records_owner and not arguments.json:
        print(NOT_RECORDED, file=sys.stderr)
    if arguments.totals:
        return _totals(gateway, arguments, globs)
    if arguments.show is not None:
        if (record := history.one(arguments.show)) is None:
            raise KotaError(f"There is no record {arguments.show}. It may have expired.")
        print_json(record)
    elif arguments.follow:
        _follow(gateway, history, arguments, globs)
    else:
        _list(gateway, history, arguments, globs)
    return None


def _list(gateway: Gateway, history: History, arguments: Namespace, globs: dict[str, str]) -> None:
    if arguments.limit is None and (arguments.since or arguments.session or arguments.format):
        records, more = history.in_order(arguments.since, arguments.until, globs), False
    else:
        records, more = history.last(_limit(arguments), arguments.since, arguments.until, globs)
    if arguments.format:
        export(records, arguments.format)
    elif arguments.json:
        print_json_with({"more": more}, "records", records)
    else:
        _print_tables(gateway, records)
    if more and (arguments.format or not arguments.json):
        print("There are earlier records. Give --since, or a higher --limit.", file=sys.stderr)


def _limit(arguments: Namespace) -> int:
    return _USUAL_LIMIT if arguments.limit is None else min(max(int(arguments.limit), 1), 2**31)


def _print_tables(gateway: Gateway, records: Iterator[JSON]) -> None:
    is_empty = True
    for page in in_pages(records):
        columns, is_empty = ["id", "at", "caller", "client", "name", "outcome", "duration_ms", "result_bytes"], False
        columns += [
            key for key in ("user", "via", "rule", "approver", "arguments", "error") if any(e[key] for e in page)
        ]
        print_table([key.upper() for key in columns], [[_cell(gateway, each, key) for key in columns] for each in page])
    if is_empty:
        print("No record matches.")


def _follow(gateway: Gateway, history: History, arguments: Namespace, globs: dict[str, str]) -> None:
    if arguments.format == "csv":
        raise KotaError("--follow goes with --format jsonl, and not with csv.")
    seen, limit = 0, _MOST_AT_ONCE if arguments.since and arguments.limit is None else _limit(arguments)
    while True:
        last = history.last_id()
        for record in history.latest(limit, arguments.since, globs, seen, until=arguments.until) if last > seen else ():
            last = max(last, record["id"])
            words = [_cell(gateway, record, key) for key in ("at", "caller", "client", "name", "outcome")]
            words += [f"{record['duration_ms']:.0f} ms", f"{record['result_bytes'] or 0:,} B"]
            words += [shortened(record["arguments"]), shortened(record["error"])]
            line = " ".join(printable("  ".join(str(word) for word in words if word)).splitlines())
            print(json.dumps(record) if arguments.json or arguments.format else line, flush=True)
        seen, limit = last, _MOST_AT_ONCE
        time.sleep(_FOLLOW_SECONDS)


def _cell(gateway: Gateway, record: JSON, key: str) -> object:
    if key == "at":
        return local(gateway, record[key])
    return shortened(record[key]) if key in ("arguments", "error") else record[key]
