"""`kota approve`."""

import sys
from argparse import ArgumentParser, Namespace
from collections import Counter

from kota_core import JSON, Gateway, KotaError, NamePatterns, ask_yes_or_no, did_you_mean, print_json, printable
from kota_pinning._approvals import Approvals, changes
from kota_pinning._pins import pins_of
from kota_pinning._store import PinStore

_DISCOVER_SECONDS = 60


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "names", metavar="GLOB", nargs="*", help="servers, tools or prompts; !GLOB excludes; default all"
    )
    parser.add_argument("--yes", "-y", action="store_true", help="approve without asking")
    parser.add_argument("--forget", action="store_true", help="stop pinning these servers")


async def run(store: PinStore, gateway: Gateway, arguments: Namespace) -> int:
    wanted = NamePatterns(arguments.names or ["*"], or_all=True)
    async with gateway:
        if arguments.forget:
            forgotten = [server for server in store.texts() if wanted.matches([server, *server.split("/")])]
            store.forget(forgotten)
            print_json({"forgotten": forgotten}) if arguments.json else print(
                f"Unpinned: {', '.join(forgotten) or 'none'}"
            )
            return 0
        await gateway.discover(_DISCOVER_SECONDS)
        upstream = pins_of(gateway.gate.entries())
        chosen = [pin for pin in upstream if wanted.matches([*pin.names, pin.server, *pin.server.split("/")])]
        if arguments.names and not chosen:
            hint = did_you_mean(arguments.names[0], {name for pin in upstream for name in (*pin.names[:1], pin.server)})
            raise KotaError(f"No server or tool matches {' '.join(arguments.names)}.{hint}")
        found = changes(store, chosen)
        if not arguments.json:
            print(printable("\n".join(change["diff"] for change in found)) or "Nothing has changed.")
        for change in (change for change in found if change["invisible"]):
            warning = f"Beware: {change['name']} holds what you cannot see: {change['invisible']}."
            print(printable(warning), file=sys.stderr)
        if agreed := bool(found) and (arguments.yes or _agrees(_counted(found))):
            gateway.service(Approvals).approve({change["name"]: change["digest"] for change in found})
    if arguments.json:
        print_json({"changes": found, "approved": agreed})
    elif found:
        print(f"Approved {_counted(found)}." if agreed else "Nothing was approved. Add --yes to approve these.")
    return int(bool(found) and not agreed)


def _counted(found: list[JSON]) -> str:
    kinds = Counter(change["kind"] for change in found)
    parts = [f"{kinds[kind]} {kind}{'s' * (kinds[kind] > 1)}" for kind in ("tool", "prompt") if kinds[kind]]
    servers = f"{kinds['instructions']} server{'s' * (kinds['instructions'] > 1)}"
    return " and ".join(parts + [f"the instructions of {servers}"] * bool(kinds["instructions"]))


def _agrees(what: str) -> bool:
    return sys.stdin.isatty() and ask_yes_or_no(f"Approve {what}?")
