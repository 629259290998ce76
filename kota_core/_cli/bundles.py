"""`kota bundles` and `kota context`."""

import sys
from argparse import ArgumentParser, Namespace

from kota_core._base.json import JSON
from kota_core._gateway import Gateway
from kota_core._model.commands import Command, print_json, print_table
from kota_core._model.plugins import KINDS
from kota_core._runtime.registry import Registry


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
    active, bundles = gateway.service(Registry).active, gateway.bundles.describe()["bundles"]
    for bundle in bundles:
        entries = active[bundle["key"]].entries if bundle["key"] in active else []
        bundle["kind"] = gateway.bundles.installed[bundle["key"]].kind
        bundle["tools"] = sum(entry.kind == "tool" for entry in entries)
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


def _configure_context(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("get", aliases=["show"], help="show the context (the default)")
    setter = actions.add_parser("set", help="replace the active contexts, the disabled bundles, or both")
    setter.add_argument("--active", nargs="*", metavar="NAME", help="the active contexts; none clears them")
    setter.add_argument("--disabled", nargs="*", metavar="KEY", help="the disabled bundles; none clears them")
    setter.set_defaults(refuse=setter.error)
    actions.add_parser("save", help="store the context as a preset").add_argument("name", metavar="NAME")
    actions.add_parser("use", help="switch to a preset").add_argument("name", metavar="NAME")
    actions.add_parser("delete", help="forget a preset").add_argument("name", metavar="NAME")


async def _context(gateway: Gateway, arguments: Namespace) -> int:
    if arguments.action == "set":
        if arguments.active is None and arguments.disabled is None:
            arguments.refuse("give --active, --disabled, or both")
        outcome = await gateway.bundles.set_context(_items(arguments.active), _items(arguments.disabled))
    elif arguments.action == "save":
        outcome = await gateway.bundles.save_preset(arguments.name)
    elif arguments.action == "use":
        outcome = await gateway.bundles.use_preset(arguments.name)
    elif arguments.action == "delete":
        outcome = await gateway.bundles.delete_preset(arguments.name)
    else:
        outcome = await gateway.bundles.get_context()
    _show(outcome, arguments)
    return int("error" in outcome)


def _items(words: list[str] | None) -> list[str] | None:
    return None if words is None else [item.strip() for word in words for item in word.split(",") if item.strip()]


def _show(outcome: JSON, arguments: Namespace) -> None:
    if arguments.json:
        print_json(outcome)
        return
    if "message" in outcome:
        print(outcome["message"])
    for key in ("active_contexts", "disabled_bundles", "disabled_servers", "disabled_tools", "presets"):
        if key in outcome:
            print(f"{key.replace('_', ' ').capitalize()}: {', '.join(outcome[key]) or 'none'}")
    if "config_path" in outcome:
        print(f"File: {outcome['config_path']}{'' if outcome['exists'] else ' (not written yet)'}")
    for problem in [*outcome.get("warnings", ()), *filter(None, [outcome.get("error")])]:
        print(f"kota: {problem}", file=sys.stderr)


COMMANDS = [
    Command("bundles", "List, enable and disable bundles.", _bundles, _configure_bundles, group="Plugins"),
    Command(
        "context",
        "Show what is switched off, and save or use it as a preset.",
        _context,
        _configure_context,
        group="Use",
    ),
]
