"""`kota rules`."""

import contextlib
import json
import sys
import tomllib
from argparse import Namespace
from collections import Counter
from datetime import datetime

from kota_audit import History, instant
from kota_core import JSON, ConfigError, Gateway, TextFile, ask_yes_or_no, print_json, print_table, printable
from kota_rules._book import Book
from kota_rules._enforcing import Enforcer
from kota_rules._following import RuleFile
from kota_rules._proposal import Proposed, proposals
from kota_rules._replay import VERDICTS, replayed

_DISCOVER_SECONDS = 60
_SHOWN_CHARACTERS = 80
_APPROVALS = """[approvals]
timeout = 3600  # seconds that a call waits for a yes
# ntfy = "${secret:NTFY_TOPIC_URL}"  # to answer from a phone
"""


async def run(gateway: Gateway, arguments: Namespace) -> int:
    output = sys.stdout
    with contextlib.redirect_stdout(sys.stderr):
        async with gateway:
            for name in await gateway.discover(_DISCOVER_SECONDS):
                print(printable(f"kota: {name} has not listed its tools, so they are left out."))
            book = gateway.service(RuleFile).book()
            with contextlib.redirect_stdout(output):
                {"list": _list, "init": _init, "test": _test}[arguments.action](gateway, book, arguments)
            for slip in (slips := book.slips()):
                print(printable(f"kota: {slip}"))
    return int(bool(slips))


def _list(gateway: Gateway, book: Book, arguments: Namespace) -> None:
    rows: list[JSON] = [
        {
            "name": rule.name,
            "line": rule.lines.get(""),
            "then": rule.then,
            "marks": sorted(rule.marks),
            "when": rule.condition.text if rule.condition else "true",
            "tools": each.tools_of(rule),
            "file": rule.file.name,
        }
        for each in gateway.service(Enforcer).books()
        for rule in each.rules
    ]
    if arguments.json:
        print_json({"default": book.default, "rules": rows})
    elif rows:
        cells = [
            (r["line"] or r["file"], r["name"], len(r["tools"]), r["then"], ", ".join(r["marks"]) or None, r["when"])
            for r in rows
        ]
        print_table(["LINE", "RULE", "TOOLS", "THEN", "MARKS", "WHEN"], cells)
        print(f"For a call that no rule decides: {book.default}.")
    else:
        print("There are no rules. `kota rules init` proposes some.")


def _init(gateway: Gateway, book: Book, arguments: Namespace) -> None:
    file, written = TextFile(gateway.service(RuleFile).path), {rule.name: rule for rule in book.rules}
    proposed = proposals(gateway.tools().values(), gateway.home)
    new = [each for each in proposed if each.name not in written]
    missed = {
        each.name: names
        for each in proposed
        if each.name in written and (names := sorted(set(each.tools) - set(book.tools_of(written[each.name]))))
    }
    addition = _addition(gateway, new, file.read_text() or "")
    if not arguments.json:
        print(printable(addition) or "There is nothing to add.")
        for name, names in missed.items():
            print(printable(f'Your rule "{name}" stays as it is. It would now also name: {", ".join(names)}.'))
    question = f"These are guesses from the tools' names and schemas. Add them to {file.path}?"
    is_written = bool(addition) and (arguments.yes or (not arguments.json and ask_yes_or_no(question)))
    if is_written:
        file.update_text(lambda text: _appended(text, _addition(gateway, new, text)))
    if arguments.json:
        rules = [{"name": each.name, "tools": each.tools, **each.keys} for each in proposed]
        print_json({"rules": rules, "not_covered": missed, "toml": addition, "written": is_written})
    elif is_written:
        print("Added. They hold from the next call. `kota rules test` shows what they would have stopped.")
    elif addition:
        print("Nothing was written. `kota rules init --yes` writes it.")


def _addition(gateway: Gateway, rules: list[Proposed], text: str) -> str:
    lacks_approvals = "approvals" in gateway.bundles.installed and "approvals" not in tomllib.loads(text)
    return "\n".join([*[_APPROVALS] * lacks_approvals, *(each.as_toml() for each in rules)])


def _appended(text: str, addition: str) -> str:
    addition = f"\n{addition}" if text.endswith("\n") else f"\n\n{addition}" if text else addition
    whole = text + (addition.replace("\n", "\r\n") if "\r\n" in text else addition)
    try:
        tomllib.loads(whole)
    except tomllib.TOMLDecodeError:
        raise ConfigError("kota.toml: rules: is written inline, so nothing was added. Write it as [[rules]].") from None
    return whole


def _test(gateway: Gateway, book: Book, arguments: Namespace) -> None:
    history, counts, stopped = gateway.service(History), Counter[str](), []
    for row in replayed(gateway, book, history.in_order(instant(gateway, arguments.since))):
        counts[row["verdict"]] += 1
        if row["verdict"] in ("ask", "deny"):
            stopped.append(row)
    if arguments.json:
        print_json({"calls": counts.total(), **{each: counts[each] for each in VERDICTS}, "stopped": stopped})
        return
    if stopped:
        print_table(["ID", "AT", "TOOL", "WOULD", "RULE", "ARGUMENTS"], map(_cells, stopped))
    print(f"Of {counts.total():,} calls, {counts['deny']:,} would be denied, and {counts['ask']:,} would ask.")
    if counts["unknown"]:
        print(f"{counts['unknown']:,}: not known, for lack of arguments. `kota setup --keep-arguments` keeps those.")
    if not history.records_owner:
        print('Your own calls are recorded only with record = "all" under [audit] in kota.toml.')


def _cells(row: JSON) -> list[object]:
    given = "" if row["arguments"] is None else json.dumps(row["arguments"], ensure_ascii=False)
    at = datetime.fromisoformat(row["at"]).astimezone().strftime("%Y-%m-%d %H:%M:%S")
    cut = given if len(given) <= _SHOWN_CHARACTERS else f"{given[:_SHOWN_CHARACTERS]}…"
    return [row["id"], at, row["tool"], row["verdict"], row["rule"], cut]
