"""`kota bundles`."""

import sys
from argparse import ArgumentParser, Namespace

from kota_core._api.commands import Command, print_json, print_table
from kota_core._api.gateway import Gateway
from kota_core._api.plugins import KINDS
from kota_core._base.json import JSON


def _configure_bundles(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("list", help="show every installed bundle (the default)")
    actions.add_parser("enable", help="switch a bundle on").add_argument("key", metavar="KEY")
    actions.add_parser("disable", help="switch a bundle off").add_argument("key", metavar="KEY")


async def _bundles(gateway: Gateway, arguments: Namespace) -> None:
    if arguments.action == "enable":
        _show(await gateway.bundles.enable(arguments.key), arguments)
    elif arguments.action == "disable":
        _show(await gateway.bundles.disable(arguments.key), arguments)
    elif arguments.json:
        print_json({"bundles": _described(gateway)})
    else:
        rows = [(each["key"], each["kind"], each["tools"] or None, *_state(each)) for each in _described(gateway)]
        print_table(["BUNDLE", "KIND", "TOOLS", "STATE", "DESCRIPTION"], rows)


def _described(gateway: Gateway) -> list[JSON]:
    """Those with tools come first, and the rest by kind."""
    bundles = gateway.bundles.describe()["bundles"]
    for bundle in bundles:
        bundle["kind"] = gateway.bundles.installed[bundle["key"]].kind
        bundle["tools"] = len(gateway.bundles.definitions(bundle["key"]))
    # A disabled plugin is not imported, so only its kind can tell that it has tools.
    return sorted(
        bundles, key=lambda each: (not each["tools"] and each["kind"] not in KINDS[:2], KINDS.index(each["kind"]))
    )


def _state(bundle: JSON) -> tuple[str, str]:
    if "error" in bundle:
        return "failed", bundle["error"]
    if "unavailable" in bundle:
        return "not set up", bundle["unavailable"]
    if bundle["autoEnabled"] and "needsDisabled" in bundle:
        return "off", f"Needs {' and '.join(bundle['needsDisabled'])}, which is disabled."
    return "locked" if "locked" in bundle else "enabled" if bundle["enabled"] else "disabled", bundle["description"]


def _show(outcome: JSON, arguments: Namespace) -> None:
    if arguments.json:
        print_json(outcome)
        return
    print(outcome["message"])
    for problem in outcome.get("warnings", ()):
        print(f"kota: {problem}", file=sys.stderr)


BUNDLES = Command("bundles", "List, enable and disable bundles.", _bundles, _configure_bundles, group="Plugins")
