"""Checks of the home and its files."""

import difflib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from kota_core import ConfigError, Gateway, JsonFile, NamePatterns, TextFile, did_you_mean
from kota_doctor._findings import Finding, from_message
from kota_doctor._schemas import CONTEXT
from kota_toolbox import Toolboxes

_NAMES = ("context.json", "workbench-config.json", "filter-config.json", "kota.toml")


def check_files(gateway: Gateway) -> Iterator[Finding]:
    home, config = gateway.home, gateway.service(Toolboxes).config_path
    nearest = next(folder for folder in (home, *home.parents) if folder.exists())
    if nearest.is_dir() and os.access(nearest, os.W_OK):
        yield Finding("ok", "home", str(home))
    else:
        yield Finding("error", "home", f"{nearest} is not a writable folder.", "Make it one, or set KOTA_HOME.")
    for path in (config, home / "filter-config.json", home / "context.json"):
        if path.exists():
            yield from _check_json(path)
    for path in sorted(home.iterdir()) if home.is_dir() else ():
        absent = [name for name in _NAMES if not (home / name).exists() and len(path.name) - len(name) < 5]
        if path.is_file() and path.name not in _NAMES and (meant := _near(path.name, absent)):
            yield Finding("warning", "home", f"KOTA does not read {path}.", f"Did you mean {meant}? Rename it.")
    yield from _check_modes(gateway, config)


def check_blocklist(gateway: Gateway) -> Iterator[Finding]:
    """Names that match no tool. Only a catalog in which every server is known can show them."""
    if any(server["tools"] is None for server in gateway.service(Toolboxes).status()):
        return
    names = {name for tool in gateway.catalog.values() for name in tool.names}
    for glob in JsonFile(gateway.home / "filter-config.json").read().get("blocklist", ()):
        if not NamePatterns([glob.strip().removeprefix("!")]).matches(names):
            fix = did_you_mean(glob, names).strip() or "Check its spelling against `kota tools --all`."
            yield Finding("warning", "filter-config.json", f"blocklist: {glob} matches no tool.", fix)


async def check_switches(gateway: Gateway) -> list[Finding]:
    """Names that are no server's."""
    servers = gateway.service(Toolboxes).read_config()
    known = {name for server in servers for name in (server.name, server.toolbox)}
    findings = []
    for name in map(str.strip, (gateway.bundles.context or {}).get("disabled_servers") or ()):
        if name not in known:
            fix = did_you_mean(name, known).strip() or f"Remove it with `kota enable {name}`."
            findings += [Finding("warning", "context.json", f"disabled_servers: no server is named {name}.", fix)]
    return findings


def _near(name: str, known: list[str]) -> str | None:
    return next(iter(difflib.get_close_matches(name.lower(), known, cutoff=0.85)), None)


def _check_json(path: Path) -> Iterator[Finding]:
    try:
        document = JsonFile(path).read()
    except ConfigError as error:
        yield from_message("error", path.name, str(error), "Correct the JSON at that place.")
        return
    yield Finding("ok", path.name, "is valid JSON.")
    if path.name == "context.json":
        for key in document.keys() - CONTEXT["properties"].keys():
            for meant in difflib.get_close_matches(key, CONTEXT["properties"], 1):
                yield Finding("warning", path.name, f"{key}: unknown key.", f"Did you mean {meant}?")


def _check_modes(gateway: Gateway, config: Path) -> Iterator[Finding]:
    if sys.platform == "win32":
        return
    home = gateway.home
    for path in (home, config, home / "kota.toml", home / "filter-config.json"):
        if path.exists() and path.stat().st_mode & 0o002:
            yield Finding("warning", "permissions", f"Every user can write to {path}.", f"Run `chmod o-w {path}`.")
    holders = [home / ".env", *home.glob("credentials/*")]
    for path in (config, home / "kota.toml"):
        if path.is_file() and _holds_secret(gateway, path):
            holders.append(path)
    for path in holders:
        folders = [folder for folder in path.parents if folder.exists()]
        if path.is_file() and path.stat().st_mode & 0o004 and all(each.stat().st_mode & 0o001 for each in folders):
            message = f"Every user can read the secrets in {path}."
            yield Finding("warning", "permissions", message, f"Run `chmod 600 {path}`.")


def _holds_secret(gateway: Gateway, path: Path) -> bool:
    try:
        gateway.service(Toolboxes).read_config()  # which makes the servers' secrets known
        text = TextFile(path).read_text() or ""
    except ConfigError:
        return False
    return gateway.secrets.redact(text) != text
