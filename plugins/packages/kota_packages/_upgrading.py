"""`kota upgrade`."""

import re
from argparse import Namespace
from importlib import metadata

from packaging.utils import canonicalize_name

from kota_core import JSON, Gateway, print_json, print_table
from kota_packages import _installers
from kota_packages._actions import add_what_is_needed, print_plan, run_installer
from kota_packages._folded import SUCCESSORS, leftovers
from kota_packages._newest import Newest
from kota_packages._origin import CORE, Location, location_of, path_of

_COMMIT = re.compile(r"^git\+.*@([0-9a-f]{40,})")


def upgrade(_: Gateway, arguments: Namespace) -> int:
    origin, before = Newest(arguments.source), _installed()
    ours = origin.packages()
    gone = [name for name in before if name not in ours and _is_gone(origin.outside_location(name))]
    folded = leftovers()
    renewed = dict.fromkeys(SUCCESSORS.get(name, name) for name in [*before, *folded] if name not in gone)
    invocation = _installers.upgrade(list(renewed), origin)
    if arguments.dry_run:
        print_plan(invocation, arguments)
        return 0
    run_installer(invocation, origin.revisions)
    add_what_is_needed(origin)
    if left := leftovers():  # only now, so that a guard never goes before its successor has come
        run_installer(_installers.uninstall(left, arguments.source))
    after = _installed()
    notes = [f"{name} was left as it is, because its source is gone. `kota plugins add` renews it." for name in gone]
    notes += [f"{name} was removed: it is now part of {SUCCESSORS[name]}." for name in dict.fromkeys(folded + left)]
    notes += [
        f"What came from commit {commit[:12]} stays there, as no branch was named. For KOTA's own, add --source URL."
        for commit, asked in origin.revisions.items()
        if commit.startswith(asked)
    ]
    rows: list[JSON] = [{"package": name, "before": before.get(name), "after": after[name]} for name in after]
    if arguments.json:
        print_json({"manager": _installers.manager(), "packages": rows, "notes": notes})
        return 0
    if changed := [row for row in rows if row["before"] != row["after"]]:
        print_table(["PACKAGE", "BEFORE", "AFTER"], [[value or "" for value in row.values()] for row in changed])
    same = "" if changed else " No version changed."
    print(*notes, f"Renewed {len(after) - len(gone)} packages.{same} Restart any gateway that is running.", sep="\n")
    return 0


def _installed() -> dict[str, str]:
    """The version of the core and of each plugin's package, with its commit if it came from git."""
    names = {canonicalize_name(each.dist.name) for each in metadata.entry_points(group="kota") if each.dist}
    versions = {}
    for name in [CORE, *sorted(names - {CORE})]:
        found = (location := location_of(name)) and _COMMIT.match(location.url)
        versions[name] = metadata.version(name) + (f" ({found[1][:12]})" if found else "")
    return versions


def _is_gone(location: Location | None) -> bool:
    path = location and path_of(location.url)
    return bool(path and not path.exists())
