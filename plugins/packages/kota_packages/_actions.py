"""`kota plugins list`, `add` and `remove`."""

import contextlib
import importlib
import os
import re
import shlex
import subprocess
import sys
from argparse import Namespace
from importlib import metadata

from packaging.utils import canonicalize_name

from kota_core import JSON, Gateway, KotaError, PluginInfo, did_you_mean, print_json, print_table
from kota_packages import _installers
from kota_packages._folded import SUCCESSORS
from kota_packages._newest import followed_revisions, keep_revisions
from kota_packages._origin import CORE, Origin
from kota_packages._requests import interpret, own_request


def list_plugins(gateway: Gateway, arguments: Namespace) -> int:
    installed = gateway.bundles.installed
    rows = [_row(installed[bundle["key"]], bundle) for bundle in gateway.bundles.describe()["bundles"]]
    absent = []
    with contextlib.suppress(KotaError):  # without a source there is nothing more to offer
        present = {CORE, *SUCCESSORS, *(canonicalize_name(plugin.package) for plugin in installed.values())}
        names = [name for name in Origin(arguments.source).packages() if name not in present]
        absent = [name.removeprefix("kota-").replace("-", "_") for name in names]
    if arguments.json:
        print_json({"plugins": rows, "available": absent, "environment": sys.prefix, "manager": _installers.manager()})
        return 0
    print_table([key.upper() for key in rows[0]], [list(row.values()) for row in rows])
    if absent:
        print(f"\nMore for `kota plugins add`: {', '.join(absent)}")
    return 0


def _row(plugin: PluginInfo, bundle: JSON) -> JSON:
    state = "failed" if "error" in bundle else "unavailable" if "unavailable" in bundle else None
    state = state or ("enabled" if bundle["enabled"] else "disabled")
    facts = {"key": plugin.key, "package": plugin.package, "version": plugin.version}
    return {**facts, "state": state, "description": plugin.description}


def add(gateway: Gateway, arguments: Namespace) -> int:
    origin = Origin(arguments.source)
    requests = [interpret(word, origin, editable=arguments.editable) for word in arguments.names]
    return _carry_out(gateway, _installers.install(requests, origin), arguments, origin)


def remove(gateway: Gateway, arguments: Namespace) -> int:
    installed = gateway.bundles.installed
    package_of: dict[str, str] = {key: canonicalize_name(plugin.package) for key, plugin in installed.items()}
    packages = []
    for word in arguments.names:
        if (package := package_of.get(word, canonicalize_name(word))) not in package_of.values():
            raise KotaError(f"No plugin named {word} is installed.{did_you_mean(word, installed)}")
        packages.append(package)
    going = [key for key, package in package_of.items() if package in packages]
    for key in going:
        if installed[key].required:
            raise KotaError(f"{key} is required, so it stays.")
        if users := [other for other, plugin in installed.items() if key in plugin.needs and other not in going]:
            raise KotaError(f"{key} is needed by {', '.join(users)}. Name those too.")
    return _carry_out(gateway, _installers.uninstall(packages, arguments.source), arguments)


def run_installer(invocation: _installers.Invocation, new_revisions: dict[str, str] | None = None) -> None:
    revisions = followed_revisions() | (new_revisions or {})
    try:
        for path, lines in [(_installers.PINS, invocation.pins), *invocation.lists]:
            if lines:
                path.write_text("\n".join([*lines, ""]), "utf-8")
    except OSError as error:
        raise KotaError(f"{sys.prefix} cannot be written ({error.strerror}). Run this as its owner.") from None
    if code := subprocess.run(invocation.command, env=os.environ | invocation.env, stdout=sys.stderr).returncode:
        raise KotaError(f"The installer failed with code {code}. Its own message is above.")
    keep_revisions(revisions)  # afterwards, since uv may make the environment anew
    importlib.invalidate_caches()


def print_plan(invocation: _installers.Invocation, arguments: Namespace) -> None:
    shown = {"command": invocation.command, "constraints": invocation.pins}
    print_json(shown) if arguments.json else print(shlex.join(invocation.command))


def add_what_is_needed(origin: Origin) -> None:
    """An installer cannot see the keyword `kota:needs:KEY`, which stands in place of a dependency on our packages."""
    points = metadata.entry_points(group="kota")
    keywords = [
        word
        for each in points
        if each.dist
        for word in re.split(r"[,\s]+", " ".join(each.dist.metadata.get_all("Keywords") or ()))
    ]

    def keys(prefix: str) -> set[str]:
        return {word.removeprefix(prefix) for word in keywords if word.startswith(prefix)}

    absent = keys("kota:needs:") - keys("kota:replaces:") - points.names
    if ours := sorted({canonicalize_name(f"kota-{key}") for key in absent} & set(origin.packages())):
        run_installer(_installers.install([own_request(name, [], origin) for name in ours], origin))


def _carry_out(
    gateway: Gateway, invocation: _installers.Invocation, arguments: Namespace, adding_from: Origin | None = None
) -> int:
    if arguments.dry_run:
        print_plan(invocation, arguments)
        return 0
    run_installer(invocation)
    if adding_from:
        add_what_is_needed(adding_from)
    before, after = gateway.bundles.installed.keys(), metadata.entry_points(group="kota").names
    added, removed = sorted(after - before), sorted(before - after)
    if arguments.json:
        print_json({"added": added, "removed": removed})
    else:
        changes = [f"{verb} {', '.join(keys)}." for verb, keys in (("Added", added), ("Removed", removed)) if keys]
        print(*(changes or ["Done; the list of plugins is as it was."]), "Restart any gateway that is running.")
    return 0
