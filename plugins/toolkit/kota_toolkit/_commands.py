"""`kota enable` and `kota disable`."""

import asyncio
import contextlib
import sys
from argparse import ArgumentParser, Namespace
from functools import partial

from kota_core import Command, Gateway, print_json, printable
from kota_toolkit._switches import Switches

# Running gateways look at the context five times a second.
_NOTICE_SECONDS = 0.3


def _configure(parser: ArgumentParser) -> None:
    about = "a server, toolbox, bundle or tool; write server:NAME or bundle:NAME if two share a name"
    parser.add_argument("names", metavar="NAME", nargs="+", help=about)


async def _turn(on: bool, gateway: Gateway, arguments: Namespace) -> None:
    with contextlib.redirect_stdout(sys.stderr):
        async with gateway:
            outcome = await gateway.service(Switches).turn(arguments.names, on=on, unlock=True)
    await asyncio.sleep(_NOTICE_SECONDS)
    print_json(outcome) if arguments.json else print(printable(outcome["message"]))


COMMANDS = [
    Command("enable", "Switch servers, bundles or tools on.", partial(_turn, True), _configure, group="Use"),
    Command("disable", "Switch servers, bundles or tools off.", partial(_turn, False), _configure, group="Use"),
]
