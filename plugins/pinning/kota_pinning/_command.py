"""`kota approve`."""

import sys
from argparse import ArgumentParser, Namespace

from kota_core import Gateway, KotaError, NamePatterns, did_you_mean, print_json, printable
from kota_pinning._approvals import Approvals
from kota_pinning._store import PinStore

_DISCOVER_SECONDS = 60


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("names", metavar="GLOB", nargs="*", help="servers or tools; default all")
    parser.add_argument("--yes", "-y", action="store_true", help="approve without asking")
    parser.add_argument("--forget", action="store_true", help="stop pinning these servers")


async def run(store: PinStore, gateway: Gateway, arguments: Namespace) -> int:
    wanted = NamePatterns(arguments.names or ["*"])
    async with gateway:
        if arguments.forget:
            forgotten = [server for server in store.texts() if wanted.matches([server])]
            store.forget(forgotten)
            print_json({"forgotten": forgotten}) if arguments.json else print(
                f"Unpinned: {', '.join(forgotten) or 'none'}"
            )
            return 0
        await gateway.discover(_DISCOVER_SECONDS)
        upstream = [tool for tool in gateway.catalog.values() if tool.original_name is not None]
        chosen = [tool for tool in upstream if wanted.matches([*tool.names, tool.source, *tool.source.split("/")])]
        if arguments.names and not chosen:
            hint = did_you_mean(arguments.names[0], {name for tool in upstream for name in (tool.name, tool.source)})
            raise KotaError(f"No server or tool matches {' '.join(arguments.names)}.{hint}")
        changes = gateway.service(Approvals).changes(chosen)
        if not arguments.json:
            print(printable("\n".join(change["diff"] for change in changes)) or "Nothing has changed.")
        for change in (change for change in changes if change["invisible"]):
            warning = f"Beware: {change['name']} holds what you cannot see: {change['invisible']}."
            print(printable(warning), file=sys.stderr)
        if agreed := bool(changes) and (arguments.yes or _agrees(len(changes))):
            gateway.service(Approvals).approve({change["name"]: change["digest"] for change in changes})
    if arguments.json:
        print_json({"changes": changes, "approved": agreed})
    elif changes:
        print(f"Approved {len(changes)} tools." if agreed else "Nothing was approved. Add --yes to approve these.")
    return int(bool(changes) and not agreed)


def _agrees(count: int) -> bool:
    if not sys.stdin.isatty():
        return False
    print(f"Approve {count} tools? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
