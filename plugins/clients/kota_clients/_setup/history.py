"""Turning the history on. It keeps argument values only if the user chooses that."""

import sys
from argparse import Namespace

from kota_clients._documents import KeyPath, read_document, table
from kota_clients._record import OWN, SETUPS, Records
from kota_core import Gateway, ask_yes_or_no

_QUESTION = "Should the history keep each call's argument values? Secrets are masked, but other private text is not."


def turn_on_history(gateway: Gateway, arguments: Namespace) -> str:
    """Returns what to tell the user. A setting that they have made stays, unless they now choose otherwise."""
    path = gateway.home / "kota.toml"
    if not any(each["key"] == "audit" and each["enabled"] for each in gateway.bundles.describe()["bundles"]):
        return "No history is kept, because the audit plugin is not installed."
    given = table(seen := read_document(path), "audit")
    if given.get("record", "all") != "all":
        return f'Your calls are not recorded, because [audit] in {path} has record = "{given["record"]}".'
    edits: dict[KeyPath, object] = {} if "record" in given else {("audit", "record"): "all"}
    asks = not (arguments.yes or arguments.dry_run or given.keys() & {"record", "arguments"}) and sys.stdin.isatty()
    if given.get("arguments") is not True and (arguments.keep_arguments or (asks and ask_yes_or_no(_QUESTION))):
        edits["audit", "arguments"] = True
    if edits and not arguments.dry_run:
        Records(gateway, SETUPS).edit(path, OWN, edits, seen)
    if given.get("arguments") or ("audit", "arguments") in edits:
        kept = "with its argument values, secrets masked; arguments = false there leaves those out"
    else:
        kept = "without its argument values; `kota setup --keep-arguments` keeps those too"
    return (
        f"History {'would be' if arguments.dry_run and edits else 'is'} on: `kota audit` shows it, and "
        f'record = "none" under [audit] in {path} stops it. Each call is recorded {kept}.'
    )
