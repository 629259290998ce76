"""`kota add --replace`: what an entry keeps of the one before it."""

import os
import re
from collections.abc import Iterator

from kota_clients._documents import items, table
from kota_core import JSON, KotaError, Secrets
from kota_toolbox.recipients import hosts_in, programs_in

_ADDRESSES = ("url", "httpUrl", "serverUrl", "baseUrl", "openapi")
_TARGET = {"command", "args", "arguments", "type", "transport", *_ADDRESSES}
_OF_A_PROGRAM = {"env", "envFile", "inheritEnv", "cwd", "sandbox"}
_OF_A_HOST = {"headers", "oauth", "auth", "query", "basicAuth"}
_OF_A_REST_API = {"query", "basicAuth"}
_ORIGIN = re.compile(r"\b([a-z][a-z0-9+.-]*://)(?:[^/?#\s\"\\]*@)?([^/?#\s\"\\]*)", re.I)


def replaced(earlier: JSON, given: JSON) -> tuple[JSON, list[str]]:
    """The new entry, and the keys of the earlier one that it cannot have. No kept credential reaches anyone new."""
    earlier = earlier | table(earlier, "command")  # Zed has the variables in there
    kept = {key: value for key, value in earlier.items() if key not in _TARGET and key != "path"}
    is_program, moves = "command" in given, _moves(earlier, given)
    unfit = _OF_A_HOST if is_program else _OF_A_PROGRAM | (_OF_A_HOST if moves else set())
    unfit = unfit | (set() if "openapi" in given else _OF_A_REST_API)
    dropped = [key for key, value in kept.items() if key in unfit and value]
    kept = {key: value for key, value in kept.items() if key not in unfit}
    for key in ("type", "baseUrl"):
        if key in earlier and all(earlier.get(each) == given.get(each) for each in ("url", "openapi")):
            kept[key] = earlier[key]
    if moves and (places := list(_credentials_in(kept, given))):
        again = "Give each variable again with --env, edit the entry," if is_program else "Edit the entry,"
        raise KotaError(
            f"Nothing was changed, because {', '.join(places)} would go to another host{' or program' * is_program}. "
            f"{again} or run `kota remove` first."
        )
    entry = given | {key: value for key, value in kept.items() if key not in given}
    if "env" in given:
        entry["env"] = table(kept, "env") | given["env"]
    if "headers" in given:
        new = {name.lower() for name in given["headers"]}
        entry["headers"] = {k: v for k, v in table(kept, "headers").items() if k.lower() not in new} | given["headers"]
    if "sandbox" in given:
        entry["sandbox"] = table(kept, "sandbox") | table(given, "sandbox") or True
    return entry, dropped


def _moves(earlier: JSON, given: JSON) -> bool:
    if ("command" in earlier) != ("command" in given):
        return True
    if "command" in given:
        # A program such as mcp-remote takes its host from an argument or a variable, and its token from another.
        is_unpacked = "cwd" in given  # as a bundle is, into a folder for each version
        return not _recipients(given, is_unpacked) <= _recipients(earlier, is_unpacked)
    if "baseUrl" not in given and "openapi" in given and given["openapi"] == earlier.get("openapi"):
        return False
    return _host_of(given) != _host_of(earlier)


def _host_of(entry: JSON) -> str:
    """Where only a description names the host, another description may name another."""
    key = next((key for key in _ADDRESSES if entry.get(key)), "")
    address = str(entry.get(key))
    return "".join(found.groups()).lower() if key != "openapi" and (found := _ORIGIN.match(address)) else address


def _recipients(entry: JSON, is_unpacked: bool) -> set[str]:
    command = entry["command"]
    first = command if isinstance(command, list) else [command.get("path") if isinstance(command, dict) else command]
    words = [str(word) for word in (*first, *items(entry, "args"), *items(entry, "arguments"))]
    if is_unpacked and (folder := str(entry.get("cwd") or "")):
        words = [word.replace(folder, os.path.dirname(folder)) for word in words]
    variables = [((name,), str(value)) for name, value in table(entry, "env").items()]
    return hosts_in([*((("args",), word) for word in words), *variables]) | programs_in(words, ())


def _credentials_in(kept: JSON, given: JSON) -> Iterator[str]:
    tables = {"env": {k: v for k, v in table(kept, "env").items() if k not in table(given, "env")}}
    for tool in table(kept, "toolOverrides"):
        tables[f"toolOverrides.{tool}.arguments"] = table(kept, "toolOverrides", tool, "arguments")
    for place, values in tables.items():
        yield from (f"{place}.{name}" for name, value in values.items() if _may_be_secret(name, str(value)))
    yield from (key for key in ("envFile", "inheritEnv") if kept.get(key))


def _may_be_secret(name: str, value: str) -> bool:
    known = Secrets()
    known.add_named({name.replace("-", "_"): value})
    known.add_arguments(value.split())
    return "$" in value or value.startswith(("Bearer ", "Basic ")) or known.redact(value) != value
