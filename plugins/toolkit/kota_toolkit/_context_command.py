"""`kota context`."""

import sys
from argparse import ArgumentParser, Namespace

from kota_core import JSON, Command, Gateway, print_json
from kota_toolkit._context import Context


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
    context = Context(gateway)
    if arguments.action == "set":
        if arguments.active is None and arguments.disabled is None:
            arguments.refuse("give --active, --disabled, or both")
        outcome = await context.set(_items(arguments.active), _items(arguments.disabled))
    elif arguments.action == "save":
        outcome = await context.save_preset(arguments.name)
    elif arguments.action == "use":
        outcome = await context.use_preset(arguments.name)
    elif arguments.action == "delete":
        outcome = await context.delete_preset(arguments.name)
    else:
        outcome = await context.get()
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


_ABOUT = "Show what is switched off, and save or use it as a preset."
CONTEXT = Command("context", _ABOUT, _context, _configure_context, group="Use", loads_plugins=False)
