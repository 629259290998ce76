"""`kota plugins` and `kota upgrade`."""

from argparse import ArgumentParser, Namespace

from kota_core import Command, Gateway, hookimpl

__all__ = ["pinned_requirements"]


def pinned_requirements(packages: list[str], source: str | None) -> dict[str, str]:
    """The pins of those packages that are KOTA's own, and of the others of its own that they depend on, by name.

    A pin is `name @ URL`, since no installer may look ours up by name. `source` is a clone, a folder of wheels or a git
    URL; None stands for wherever the core came from. Raises `KotaError`.
    """
    from kota_packages._origin import Origin

    origin = Origin(source)
    ours = origin.packages()
    names = [name for name in dict.fromkeys(packages) if name in ours]
    for name in names:  # it grows meanwhile
        names += [other for other in origin.dependencies(name) if other not in names]
    return {name: origin.pin(name) for name in names}


def _configure(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=("list", "add", "remove"), nargs="?", default="list", help="default list")
    parser.add_argument(
        "names", metavar="NAME", nargs="*", help="a plugin's key; for add, also a path, a URL or any requirement"
    )
    parser.add_argument("-e", "--editable", action="store_true", help="link to a folder, so that edits apply")
    parser.set_defaults(refuse=parser.error)
    _configure_installer(parser)


def _configure_installer(parser: ArgumentParser) -> None:
    parser.add_argument("--source", help="a clone, a folder of wheels or a git URL with KOTA's own packages")
    parser.add_argument("--dry-run", action="store_true", help="print the installer's command, and run nothing")


def _run(gateway: Gateway, arguments: Namespace) -> int | None:
    from kota_packages import _actions

    if (arguments.action == "list") == bool(arguments.names):
        arguments.refuse("use `kota plugins list`, `kota plugins add NAME…` or `kota plugins remove NAME…`")
    actions = {"list": _actions.list_plugins, "add": _actions.add, "remove": _actions.remove}
    return actions[arguments.action](gateway, arguments)


def _upgrade(gateway: Gateway, arguments: Namespace) -> int:
    from kota_packages._upgrading import upgrade

    return upgrade(gateway, arguments)


@hookimpl
def kota_commands() -> list[Command]:
    return [
        Command("plugins", "List, install or uninstall plugins.", _run, _configure, group="Plugins"),
        Command(
            "upgrade",
            "Renew KOTA and every plugin, from where they came.",
            _upgrade,
            _configure_installer,
            group="Plugins",
        ),
    ]
