"""The command lines. Each command's code is imported when it runs."""

from argparse import ArgumentParser, Namespace

from kota_core import Command, Gateway


def _configure_review(parser: ArgumentParser) -> None:
    parser.add_argument("--yes", "-y", action="store_true", help="trust it without the question")
    parser.add_argument("--withhold", metavar="NAME", action="append", help="keep this secret or variable from it")


def _configure_sync(parser: ArgumentParser) -> None:
    _configure_review(parser)
    parser.add_argument(
        "--client", metavar="CLIENT", action="append", help="only this client; default all that are found"
    )


def _configure_trust(parser: ArgumentParser) -> None:
    _configure_review(parser)
    parser.add_argument("--forget", action="store_true", help="drop the trust, and the rules that its file has lost")


def _trust(gateway: Gateway, arguments: Namespace) -> int:
    from kota_projects._trusting import run

    return run(gateway, arguments)


async def _sync(gateway: Gateway, arguments: Namespace) -> int:
    from kota_projects._syncing import run

    return await run(gateway, arguments)


COMMANDS = [
    Command("trust", "Review this project's file, and let its servers run.", _trust, _configure_trust, group="Set up"),
    Command(
        "sync",
        "Trust and install this project's servers, and give them to your clients.",
        _sync,
        _configure_sync,
        group="Set up",
    ),
]
