"""`kota sessions`."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from kota_audit._history import History
from kota_audit._output import FORMATS, export, in_pages, print_json_with, shortened
from kota_audit._times import local, period
from kota_core import JSON, Gateway, print_json, print_table, printable

_SHOWN = 50
NOT_RECORDED = 'Your own calls are recorded only with record = "all" under [audit] in kota.toml.'


def add_period(parser: ArgumentParser) -> None:
    parser.add_argument("--since", metavar="TIME", help="such as 1h, 7d, 'yesterday 15:00', monday or 2026-03-01")
    parser.add_argument("--until", metavar="TIME", help="the same; a day means its end")
    parser.add_argument("--format", choices=FORMATS, help="for a spreadsheet, or one JSON object a line")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="show this one's timeline; its beginning will do, or last")
    add_period(parser)


def run(gateway: Gateway, arguments: Namespace) -> None:
    history, (since, until) = gateway.service(History), period(gateway, arguments.since, arguments.until)
    if not history.records_owner and not arguments.json:
        print(NOT_RECORDED, file=sys.stderr)
    if arguments.id:
        session = history.session(arguments.id)
        _tell(gateway, session, history.story(session, since, until), arguments)
    elif arguments.format:
        export(history.sessions(since, until), arguments.format)
    elif arguments.json:
        print_json(history.sessions(since, until))
    else:
        _list(gateway, history.sessions(since, until, None if since else _SHOWN + 1), is_whole=bool(since))


def _list(gateway: Gateway, sessions: list[JSON], *, is_whole: bool) -> None:
    if not sessions:
        print("No session matches.")
        return
    rows = [
        [each["id"], local(gateway, each["started"]), "open" if each["is_open"] else "", each["user"] or each["client"]]
        + [each[key] for key in ("folder", "calls", "errors", "tokens")]
        for each in (sessions if is_whole else sessions[-_SHOWN:])
    ]
    print_table(["ID", "STARTED", "", "CLIENT", "FOLDER", "CALLS", "FAILED", "TOKENS"], rows)
    more = f"These are the last {_SHOWN}; --since shows more. " * (len(rows) < len(sessions))
    print(f"{more}`kota sessions ID` shows what one has done.", file=sys.stderr)


def _tell(gateway: Gateway, session: JSON, story: Iterator[JSON], arguments: Namespace) -> None:
    if arguments.format:
        export(story, arguments.format)
        return
    if arguments.json:
        print_json_with(session, "timeline", story)
        return
    where = f" in {session['folder']}" if session["folder"] else ""
    print(printable(f"{session['client'] or session['caller']}{where}, from {local(gateway, session['started'])}"))
    print(f"{session['calls']:,} calls, {session['errors']:,} failed, about {session['tokens']:,} tokens of results.")
    day = local(gateway, session["started"], "%Y-%m-%d")
    for page in in_pages(story):
        rows = [[each["id"], local(gateway, each["at"]).removeprefix(f"{day} "), *_cells(each)] for each in page]
        print_table(["ID", "AT", "WHAT", "OUTCOME", "MS", "TOKENS", "DETAILS"], rows)
    print("`kota audit --show ID` has the whole of a record.", file=sys.stderr)


def _cells(step: JSON) -> list[object]:
    if step["kind"] != "call":
        who = None if step["kind"] == "event" else f"by {step['caller']}"
        return [f"* {step['name']}", None, None, None, " ".join(filter(None, (who, shortened(step["arguments"]))))]
    rule = f'[rule "{step["rule"]}"]' if step["rule"] and not step["error"] else None
    details = [
        rule,
        step["approver"] and f"[yes by {step['approver']}]",
        shortened(step["error"]),
        shortened(step["arguments"]),
    ]
    name = f"  ↳ {step['name']}" if step["via"] else step["name"]
    return [name, step["outcome"], round(step["duration_ms"]), step["tokens"], " ".join(filter(None, details))]
