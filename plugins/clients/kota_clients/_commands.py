"""The command lines. Each command's code is imported when it runs."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

from kota_clients._entry_sources import ENTRY_SOURCES
from kota_core import Command, Gateway, KotaError


def _client_key(gateway: Gateway, name: str) -> str:
    from kota_clients._catalog import client_named, known_clients

    try:
        return client_named(known_clients(gateway.home), name).key
    except KotaError as error:
        raise ArgumentTypeError(str(error)) from None


def _exclusively(gateway: Gateway, arguments: Namespace) -> AbstractContextManager[None]:
    from kota_clients._lock import exclusively

    return nullcontext() if getattr(arguments, "dry_run", False) else exclusively(gateway)


def _add_project_flags(parser: ArgumentParser, verb: str) -> None:
    parser.add_argument(
        "--project", metavar="DIR", nargs="?", const=".", action="append", help=f"{verb} this project's servers too"
    )
    parser.add_argument("--dry-run", action="store_true", help="say what would change, and change nothing")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _configure_setup(gateway: Gateway, parser: ArgumentParser) -> None:
    parser.add_argument(
        "--client",
        type=partial(_client_key, gateway),
        metavar="CLIENT",
        action="append",
        help="only this client; may be repeated",
    )
    parser.add_argument("--file", action="append", help="only this config, which may be of a client that KOTA lacks")
    parser.add_argument("--bundles", metavar="KEY,…", type=_names, help="give the clients these bundles' tools too")
    parser.add_argument("--add", metavar="NAME,…", type=_names, help="give the clients these servers of KOTA's, or all")
    parser.add_argument(
        "--share",
        metavar="NAME[=HOW],…",
        type=_names,
        action="extend",
        help="run these servers, or all, once for several sessions; HOW is one, per-folder or per-session",
    )
    parser.add_argument(
        "--yes", "-y", action="store_true", help="ask nothing; that chooses no bundles, sign-ins or sharing"
    )
    parser.add_argument("--pin", action="store_true", help="approve the tools as they are, and hold back changes")
    parser.add_argument("--keep-arguments", action="store_true", help="have the history keep argument values too")
    parser.add_argument("--paste", action="store_true", help="sign in with a browser elsewhere, and paste back")
    parser.add_argument("--dry-run", action="store_true", help="say what would change, and change nothing")
    parser.add_argument("--undo", action="store_true", help="put back what an earlier setup changed")


async def _setup(gateway: Gateway, arguments: Namespace) -> int:
    from kota_clients._setup.command import finish, set_up
    from kota_clients._undoing import undo_setup

    with _exclusively(gateway, arguments):
        if arguments.undo:
            return undo_setup(gateway, arguments)
        report = await set_up(gateway, arguments)
    return finish(gateway, report, arguments)  # what it offers are commands that take the lock themselves


def _configure_import(gateway: Gateway, parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", nargs="?", help="a client's config; default: every client's own")
    parser.add_argument(
        "--client",
        type=partial(_client_key, gateway),
        metavar="CLIENT",
        help="only this client; with FILE, whose format it has",
    )
    _add_project_flags(parser, "import")


def _import(gateway: Gateway, arguments: Namespace) -> int:
    from kota_clients._importing import run

    with _exclusively(gateway, arguments):
        return run(gateway, arguments)


def _configure_install(gateway: Gateway, parser: ArgumentParser) -> None:
    parser.add_argument("client", metavar="CLIENT", type=partial(_client_key, gateway), help="such as cursor or gemini")
    parser.add_argument("--file", type=Path, help="the client's config, if it is not in the usual place")
    parser.add_argument("--view", help="all or search; by default the one that suits the client")
    way = parser.add_mutually_exclusive_group()
    way.add_argument("--shared", action="store_true", help="share one gateway, started on demand, with other clients")
    way.add_argument("--connect", metavar="URL", help="use the gateway that runs at this URL")
    way.add_argument("--undo", action="store_true", help="put back what an earlier install changed")
    parser.add_argument("--no-warm", action="store_true", help="start no server to fill the cache")
    _add_project_flags(parser, "take in")


async def _install(gateway: Gateway, arguments: Namespace) -> int:
    from kota_clients._install.command import run

    with _exclusively(gateway, arguments):
        return await run(gateway, arguments)


def _pair(text: str, separator: str) -> tuple[str, str]:
    name, found, value = text.partition(separator)
    if not found or not name.strip():
        raise ArgumentTypeError(f"expected NAME{separator}VALUE")
    return name.strip(), value


def _configure_add(gateway: Gateway, parser: ArgumentParser) -> None:
    name = parser.add_argument("name", metavar="NAME", help="what stands before the names of its tools")
    target = parser.add_argument(
        "target", metavar="TARGET", nargs="+", help="a URL; or --, a command and its arguments"
    )
    # With nargs "*", argparse would take them as absent at the first flag.
    name.required = target.required = False
    for source in gateway.collect(ENTRY_SOURCES):
        source.configure(parser)
    parser.add_argument("--project", action="store_true", help="put it in this project's kota.project.toml")
    parser.add_argument("--toolbox", help="put it in this toolbox; by default it is open from the start")
    parser.add_argument("--description", metavar="TEXT", help="what it is for")
    parser.add_argument("--type", help="the connector; by default it follows from the target")
    parser.add_argument(
        "--env", metavar="NAME=VALUE", action="append", type=lambda text: _pair(text, "="), help="a program's variable"
    )
    parser.add_argument(
        "--header", metavar="NAME:VALUE", action="append", type=lambda text: _pair(text, ":"), help="a URL's header"
    )
    parser.add_argument("--sandbox", action="store_true", help="confine the program; the next three flags imply it")
    parser.add_argument("--read", metavar="PATH", action="append", help="what it may read in its sandbox")
    parser.add_argument("--write", metavar="PATH", action="append", help="what it may write in its sandbox")
    parser.add_argument("--network", metavar="HOST[:PORT]", action="append", help="what it may reach from its sandbox")
    parser.add_argument("--pin", action="store_true", help="approve its tools as they are, and hold back changes")
    parser.add_argument(
        "--client",
        type=lambda name: name if name == "all" else _client_key(gateway, name),
        metavar="CLIENT",
        action="append",
        help="give this client an entry for it, or all that are set up",
    )
    parser.add_argument("--replace", action="store_true", help="change a server of this name; what is not given stays")


def _add(gateway: Gateway, arguments: Namespace) -> None:
    from kota_clients._editing import add

    with _exclusively(gateway, arguments):
        add(gateway, arguments)


def _configure_remove(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="its name, or TOOLBOX/NAME")
    parser.add_argument("--project", action="store_true", help="take it out of this project's kota.project.toml")
    parser.add_argument("--keep-entries", action="store_true", help="leave the clients' entries that start it")


def _remove(gateway: Gateway, arguments: Namespace) -> None:
    from kota_clients._editing import remove

    with _exclusively(gateway, arguments):
        remove(gateway, arguments)


def commands(gateway: Gateway) -> list[Command]:
    command = partial(Command, group="Set up")
    return [
        command(
            "setup",
            "Put KOTA under your clients, keeping every tool, rule and hook.",
            _setup,
            partial(_configure_setup, gateway),
        ),
        command(
            "import",
            "Copy servers from clients' configs into the toolbox config.",
            _import,
            partial(_configure_import, gateway),
        ),
        command(
            "install",
            "Replace a client's servers by a single entry for KOTA.",
            _install,
            partial(_configure_install, gateway),
        ),
        command("add", "Add a server to the toolbox config.", _add, partial(_configure_add, gateway)),
        command("remove", "Remove a server from the toolbox config.", _remove, _configure_remove),
    ]
