"""`kota audit`."""

import contextlib
import json
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from datetime import datetime

from kota_audit._store import AuditStore
from kota_core import Gateway, print_json, print_table


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--caller", metavar="GLOB", help="such as token:ci or 'jwt:*'")
    parser.add_argument("--name", metavar="GLOB", help="of the tool, prompt or resource")
    parser.add_argument("--outcome", choices=["ok", "error", "denied", "cancelled"])
    parser.add_argument("--since", type=_instant, metavar="TIME", help="such as 2026-03-01 or 2026-03-01T09:00Z")
    parser.add_argument("-n", "--limit", type=int, default=100, help="how many of the last records; default 100")


def _instant(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text).astimezone()
    except ValueError:
        raise ArgumentTypeError("expected a date or time like 2026-03-01T09:00Z") from None


def run(store: AuditStore, _: Gateway, arguments: Namespace) -> None:
    globs = {column: glob for column in ("caller", "name", "outcome") if (glob := getattr(arguments, column))}
    limit = min(max(arguments.limit, 1), 1_000_000)
    records = store.latest(limit + 1, arguments.since, globs)
    more, records = len(records) > limit, records[-limit:]
    for record in records:
        record["at"] = record["at"].isoformat(timespec="milliseconds")
    if arguments.json:
        for record in records:
            with contextlib.suppress(TypeError, ValueError):  # none were recorded, or they were cut
                record["arguments"] = json.loads(record["arguments"])
        print_json({"records": records, "more": more})
    elif records:
        columns = ["at", "caller", "name", "outcome", "duration_ms"]
        columns += [column for column in ("via", "arguments") if any(record[column] for record in records)]
        print_table([column.upper() for column in columns], [[each[key] for key in columns] for each in records])
        if more:
            print("There are earlier records. Raise --limit, or narrow the search.", file=sys.stderr)
    else:
        print('No record matches. The owner\'s calls are recorded only with record = "all" under [audit] in kota.toml.')
