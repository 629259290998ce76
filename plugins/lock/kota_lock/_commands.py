"""The command lines. Each command's code is imported when it runs."""

from argparse import ArgumentParser, Namespace
from functools import partial

from kota_core import Command, Gateway


def _configure_names(parser: ArgumentParser) -> None:
    parser.add_argument("names", metavar="NAME", nargs="*", help="servers or toolboxes; default all")


def _configure_lock(parser: ArgumentParser) -> None:
    parser.add_argument(
        "names", metavar="NAME", nargs="*", help="default: the project's servers, or outside one your own"
    )
    parser.add_argument("--prune", action="store_true", help="only remove the installed copies that nothing uses")


def _configure_name(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="a locked server")


def _configure_update(parser: ArgumentParser) -> None:
    _configure_name(parser)
    parser.add_argument("--to", metavar="VERSION", help="this version or tag, however young")
    parser.add_argument("--yes", "-y", action="store_true", help="switch without the question")


async def _run(gateway: Gateway, arguments: Namespace) -> int:
    from kota_lock._reports import run

    return await run(gateway, arguments)


_command = partial(Command, group="Run")
COMMANDS = [
    _command("lock", "Fix the servers' versions in kota.lock, and install them.", _run, _configure_lock),
    _command("outdated", "Show the locked servers that have a newer release.", _run, _configure_names),
    _command("update", "Install a newer release, show how its tools differ, and switch.", _run, _configure_update),
    _command("rollback", "Switch a server back to the version before.", _run, _configure_name),
]
