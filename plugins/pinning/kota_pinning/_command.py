"""`kota approve`."""

import sys
from argparse import ArgumentParser, Namespace

from kota_core import JSON, Bundle, Gateway, KotaError, NamePatterns, Tool, did_you_mean, print_json, printable
from kota_pinning._store import PinStore, own_name, pinned_text

_DISCOVER_SECONDS = 60


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("names", metavar="GLOB", nargs="*", help="servers or tools; default all")
    parser.add_argument("--yes", "-y", action="store_true", help="approve without asking")
    parser.add_argument("--forget", action="store_true", help="stop pinning these servers")


async def run(bundle: Bundle, store: PinStore, gateway: Gateway, arguments: Namespace) -> int:
    wanted = NamePatterns(arguments.names or ["*"])
    async with gateway:
        approved = store.texts()
        if arguments.forget:
            forgotten = [server for server in approved if wanted.matches([server])]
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
        changes = {tool: _change(tool, approved.get(tool.source, {}).get(own_name(tool))) for tool in chosen}
        changes = {tool: change for tool, change in changes.items() if change["diff"]}
        if not arguments.json:
            print(printable("\n".join(change["diff"] for change in changes.values())) or "Nothing has changed.")
        if agreed := bool(changes) and (arguments.yes or _agrees(len(changes))):
            store.approve(changes)
            bundle.mark_configured()
    if arguments.json:
        print_json({"changes": list(changes.values()), "approved": agreed})
    elif changes:
        print(f"Approved {len(changes)} tools." if agreed else "Nothing was approved. Add --yes to approve these.")
    return int(bool(changes) and not agreed)


def _change(tool: Tool, approved: str | None) -> JSON:
    import difflib

    name = tool.name
    lines = difflib.unified_diff(
        (approved or "").splitlines(), pinned_text(tool).splitlines(), f"{name} as approved", f"{name} now", lineterm=""
    )
    return {"name": name, "server": tool.source, "new": approved is None, "diff": "\n".join(lines)}


def _agrees(count: int) -> bool:
    if not sys.stdin.isatty():
        return False
    print(f"Approve {count} tools? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
