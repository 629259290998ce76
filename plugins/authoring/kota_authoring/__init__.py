"""`kota new-plugin` and `kota check-plugin`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from kota_core import Command, Gateway, hookimpl

__all__: list[str] = []


def _configure_new(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="its key, and the name of its folder")
    parser.add_argument(
        "--kind", choices=("bundle", "connector", "filter", "guard", "section"), default="bundle", help="default bundle"
    )
    parser.add_argument(
        "--needs", action="append", default=[], metavar="KEY,…", help="plugins that it builds on, as storage,outbound"
    )
    parser.add_argument("--folder", type=Path, metavar="DIR", help="where to write it; default ./NAME")
    parser.add_argument("--source", help="a clone, a folder of wheels or a git URL with KOTA's own packages")


def _new(gateway: Gateway, arguments: Namespace) -> None:
    from kota_authoring._scaffold import run

    run(gateway, arguments)


def _configure_check(parser: ArgumentParser) -> None:
    parser.add_argument(
        "plugin", metavar="PLUGIN", nargs="?", default=".", help="a package's folder, or an installed key; default ."
    )


def _check(gateway: Gateway, arguments: Namespace) -> int:
    from kota_authoring._checking import run

    return run(gateway, arguments)


@hookimpl
def kota_commands() -> list[Command]:
    return [
        Command("new-plugin", "Write a plugin's package, with tests.", _new, _configure_new, group="Plugins"),
        Command(
            "check-plugin",
            "Check a plugin's hooks, names, descriptions, schemas and import time.",
            _check,
            _configure_check,
            group="Plugins",
        ),
    ]
