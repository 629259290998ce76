"""The command line's parser, made from the commands of the core and the plugins."""

import argparse
import os
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path

from kota_core._api.commands import Command
from kota_core._base.version import VERSION
from kota_core._cli.logs import LEVELS

# The order in which a newcomer needs them. A plugin's own heading follows these.
_GROUPS = ("Set up", "Run", "Use", "Inspect", "Plugins", "Team and data")
_NAME_COLUMNS = 14


def common_flags(default: object = None) -> argparse.ArgumentParser:
    """Flags that may stand anywhere before `--`."""
    parser = argparse.ArgumentParser(prog="kota", add_help=False, allow_abbrev=False, argument_default=default)
    parser.add_argument("--config", type=Path, metavar="FILE", help="the toolbox config, or a client's own config file")
    parser.add_argument("--json", action="store_true", default=default or False, help="print data as JSON")
    parser.add_argument("--log-level", type=str.lower, choices=LEVELS, metavar="LEVEL", help=", ".join(LEVELS))
    return parser


def build_parser(commands: Sequence[Command], warn: Callable[[str], None]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kota",
        usage="kota COMMAND [options]",
        description="An MCP gateway: connect once, reach every tool you own.",
        parents=[common_flags()],
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"kota {VERSION}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True, prog="kota")
    subparsers.help = argparse.SUPPRESS if "_ARGCOMPLETE" not in os.environ else None
    shown_only, shown = common_flags(argparse.SUPPRESS), []
    for command in sorted(commands, key=lambda command: command.when is not None):
        existing = subparsers.choices.get(command.name)
        if existing and not command.when:
            warn(f"Two plugins have a command named {command.name}; the first is used.")
            continue
        shown += [] if existing else [command]
        subparser = existing or subparsers.add_parser(
            command.name,
            help=command.help,
            description=command.help,
            parents=[shown_only],
            allow_abbrev=False,
            conflict_handler="resolve",  # so that a command can have a --help of its own
        )
        try:
            if command.configure:
                command.configure(subparser)
        except Exception as error:
            warn(f"The command {command.name} could not add its arguments: {error}")
    parser.description = f"{parser.description}\n\n{_by_group(shown)}"
    parser.epilog = "`kota COMMAND --help` describes a command."
    if "_ARGCOMPLETE" in os.environ:
        import argcomplete

        argcomplete.autocomplete(parser)
    return parser


def parse(parser: argparse.ArgumentParser, words: list[str], into: argparse.Namespace) -> argparse.Namespace:
    """argparse ends a command's list of `words` at the first flag, and leaves the rest over."""
    arguments, rest = parser.parse_known_args(words, into)
    if (
        rest
        and isinstance(getattr(arguments, "words", None), list)
        and not any(each[:1] == "-" != each for each in rest)
    ):
        arguments.words = [*arguments.words, *rest]
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return arguments


def chosen_command(commands: Sequence[Command], arguments: argparse.Namespace) -> Command:
    named = [command for command in commands if command.name == arguments.command]
    for command in named:
        if command.when and getattr(arguments, command.when.lstrip("-").replace("-", "_"), None):
            return command
    return named[0]


def _by_group(commands: Sequence[Command]) -> str:
    groups: dict[str, list[str]] = {heading: [] for heading in _GROUPS}
    for command in commands:
        start, indent = f"  {command.name:<{_NAME_COLUMNS - 1}} ", " " * (_NAME_COLUMNS + 2)
        line = start + command.help
        wrapped = line if len(line) <= 100 else textwrap.fill(line, 100, subsequent_indent=indent)
        groups.setdefault(str(command.group), []).append(wrapped)
    return "\n\n".join("\n".join([f"{heading}:", *lines]) for heading, lines in groups.items() if lines)
