"""A server's entry: from a client's terms into KOTA's, and what makes two entries the same server."""

import glob
import json
import os
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any

from attrs import frozen

from kota_clients._clients import Client
from kota_clients._documents import items, map_strings, table
from kota_clients._oauth_apps import translate_oauth
from kota_clients._timeouts import convert_timeouts
from kota_clients._variables import Variables, as_literal, from_opencode
from kota_core import JSON, ConfigError, NamePatterns
from kota_toolbox import config_schema, expand_home, split_command_line

_OWN_KEYS = config_schema()["$defs"]["server"]["properties"]
# In a client's entry, another of KOTA's keys may mean something else, or nothing.
_SHARED_KEYS = {"type", "command", "args", "env", "envFile", "inheritEnv", "cwd", "url", "headers", "oauth", "sandbox"}
_SHARED_KEYS |= {"description", "disabled", "toolFilters", "timeout", "startTimeout"}
_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_ALLOWED_TOOLS = ("includeTools", "enabled_tools", "enabledTools", "allowedTools", "available_tools", "tools")
_DENIED_TOOLS = ("excludeTools", "disabledTools", "disabled_tools", "blockedTools", "deniedTools")
_MAY_RESTRICT = re.compile(r"permission|polic|den(y|ied)|block|exclu|disallow|forbid|restrict|read_?only|allowed", re.I)
_SHAPES: dict[str, type] = {"command": str, "url": str, "cwd": str, "envFile": str, "args": list, "env": dict}
_SHAPES |= {"headers": dict}
_SHAPE_WORDS: dict[type, str] = {str: "a string", list: "a list", dict: "an object"}
_HTTP_SPELLINGS = ("streamable-http", "streamablehttp", "streamable_http")
_WITHOUT_MEANING = ("source", "settings", "gallery", "version", "name", "metadata", "bundled", "display_name")
_CLIENT_ONLY = ["headersHelper", "http_headers_helper", "authProviderType", "dev"]
_CLIENT_ONLY += ["experimental_environment", "environment_id", "remote"]


class UnreadableEntry(ConfigError):
    """An entry that no client would understand either."""


@frozen
class Origin:
    """Where an entry stands."""

    client: Client
    project: Path | None
    settings: JSON
    """The whole file."""
    verbatim: bool
    """Give the server just what its client did, even where something else was plainly meant."""
    is_a_clients_own: bool
    """Any other file may be a toolbox config, whose keys are KOTA's."""


def translate(entry: Any, origin: Origin, note: Callable[[str], None]) -> JSON:
    """The entry in KOTA's terms. A `ConfigError` says why it cannot be imported; `note` hears what is lost."""
    if not isinstance(entry, dict):
        raise UnreadableEntry("its entry is not an object")
    client, project = origin.client, origin.project
    if client.like == "opencode":
        entry = map_strings(entry, from_opencode)
    elif origin.verbatim and not client.expands_variables:
        # Goose fills in only a remote server's variables.
        entry = entry if client.like == "goose" and "uri" in entry else map_strings(entry, as_literal)
    server = own_keys(entry)
    _refuse_confined(server, origin)
    if not server.get("command") and not server.get("url"):
        is_meant = not entry.keys() - {"enabled", "source", "remote"} or "settings" in entry  # a switch; an extension
        raise (ConfigError if is_meant else UnreadableEntry)("it has neither a command nor a URL")
    for key, shape in _SHAPES.items():
        if not isinstance(server.get(key, shape()), shape):
            raise UnreadableEntry(f"its {key} is not {_SHAPE_WORDS[shape]}")
    if (split := split_command_line(server)) != server:
        server = split
        note("its command was a whole command line, and is split into command and args")
    convert_timeouts(server, client, origin.settings, note)
    translate_oauth(server, client, origin.settings, note)
    taken = {key: value for key, value in server.items() if _means_the_same(key, value, origin)}
    if lost := [key for key in server if key not in taken and key not in _WITHOUT_MEANING and server[key]]:
        for key in filter(_MAY_RESTRICT.search, () if origin.verbatim else lost):
            raise ConfigError(f"its {key} may hold rules that KOTA cannot read; `kota setup` keeps them in force")
        note(f"{', '.join(lost)}: not carried over")
    server = taken
    for key, value in server.items():
        server[key] = map_strings(value, Variables(server, key, client, project, note).translate)
    if not origin.verbatim:
        if (expanded := expand_home(server)) != server:
            server = expanded
            note("~ in its args is written out as your home folder")
        if "command" in server:
            server["command"] = os.path.expanduser(server["command"])
        _anchor(server, project)
    server.setdefault("roots", "auto")
    return server | ({"folders": [str(project)]} if project else {})


def _refuse_confined(server: JSON, origin: Origin) -> None:
    """VS Code's sandbox lets a server read all that is not denied, which KOTA's lists cannot say."""
    sandbox, way_out = server.get("sandbox", False), "to have KOTA's instead, use `kota add --sandbox`"
    lists = table(sandbox).values() if table(sandbox).keys() <= {"read", "write", "network"} else [None]
    is_kotas = sandbox is True or (isinstance(sandbox, dict) and all(isinstance(each, list) for each in lists))
    if server.get("sandboxEnabled") not in (None, False):
        raise ConfigError(f"{origin.client.title} confines it by sandboxEnabled; {way_out}")
    if sandbox and origin.client.like == "vscode" and (origin.verbatim or not is_kotas):
        del server["sandbox"]  # without the switch it has no effect
    elif sandbox and (origin.verbatim or not is_kotas):
        raise ConfigError(f"it has a sandbox of {origin.client.title}'s; {way_out}")
    if table(server, "oauth").get("enterpriseManaged"):
        raise ConfigError(f"it signs in through {origin.client.title}'s own account, by oauth.enterpriseManaged")


def _means_the_same(key: str, value: Any, origin: Origin) -> bool:
    if key not in _OWN_KEYS or (key not in _SHARED_KEYS and origin.is_a_clients_own):
        return False
    schema, kind = _OWN_KEYS[key], _JSON_TYPES.get(type(value))
    return any(
        value in each.get("enum", ())
        or not {kind, "number" if kind == "integer" else kind}.isdisjoint(items(each, "type"))
        for each in schema.get("anyOf", [schema])
    )


def client_only_keys(entry: JSON) -> list[str]:
    """The keys with which a client reaches or confines a server in a way that KOTA cannot take over."""
    return [key for key in _CLIENT_ONLY if entry.get(key) not in (None, False, "local", "dynamic_discovery", "oauth")]


def own_keys(entry: JSON) -> JSON:
    """The entry with clients' spellings of keys replaced by KOTA's, and without empty values."""
    server = {key: value for key, value in entry.items() if value is not None}
    if isinstance(server.get("transport"), dict):  # as Cline writes it
        server |= server.pop("transport")
    if isinstance(nested := server.get("command"), dict):
        server |= {key: value for key, value in nested.items() if value is not None}
        server["command"] = server.pop("path", "")
    if isinstance(words := server.get("command"), list) and words:
        server |= {"command": words[0], "args": [*words[1:], *items(server, "args")]}
    if "httpUrl" in server:
        server |= {"type": "http", "url": server.pop("httpUrl")}
    renamed = {"serverUrl": "url", "http_headers": "headers", "env_vars": "inheritEnv", "transport": "type"}
    renamed |= {"startup_timeout_sec": "startTimeout", "environment": "env", "transportType": "type"}
    renamed |= {"cmd": "command", "envs": "env", "env_keys": "inheritEnv", "uri": "url"}
    server = {renamed.get(key, key): value for key, value in server.items()}
    server |= {key: server[key].strip() for key in ("command", "url") if isinstance(server.get(key), str)}
    kind = unicodedata.normalize("NFKC", str(server.pop("type", ""))).lower().strip(" .")
    if kind not in ("", "stdio", "local", "remote"):
        server["type"] = "http" if kind in _HTTP_SPELLINGS else kind
    headers = {name: f"${{{variable}}}" for name, variable in table(server, "env_http_headers").items()}
    server.pop("env_http_headers", None)
    if variable := server.pop("bearer_token_env_var", None):
        headers["Authorization"] = f"Bearer ${{{variable}}}"
    if headers:
        server["headers"] = table(server, "headers") | headers
    if _is_flag(server.pop("enabled", True), False) | _is_flag(server.pop("disabled", False), True):
        server["disabled"] = True
    for key in _ALLOWED_TOOLS:
        if key in server and not isinstance(server[key], dict):  # Codex has approval modes under tools
            names = [str(name).partition("(")[0] for name in items(server, key)]
            if "*" not in names and (names or key != "available_tools"):  # for Goose, none means all
                narrow(server, list(map(glob.escape, names)) or ["!*"])
            del server[key]
    for key in _DENIED_TOOLS:
        narrow(server, ["!*" if name == "*" else f"!{glob.escape(str(name))}" for name in items(server, key)])
        server.pop(key, None)
    return {key: value for key, value in server.items() if value not in ([], {}) or key == "toolFilters"}


def option_of(entry: JSON, flag: str) -> str | None:
    """The value of a flag among an entry's arguments."""
    words = [str(word) for word in items(own_keys(entry), "args")]
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word.partition("=")[0] == flag:
            return word.partition("=")[2] or following
    return None


def narrow(server: JSON, globs: list[str]) -> bool:
    """Make `toolFilters` admit only what `globs` admit too. Returns whether that changed it."""
    before = server.get("toolFilters", ["*"])
    if not globs or not before or not isinstance(before, list):
        return False
    old, new = ([str(each) for each in side if not str(each).startswith("!")] or ["*"] for side in (before, globs))
    admitted = [each for each in old if NamePatterns(new).matches([each])]
    admitted += [each for each in new if NamePatterns(old).matches([each])]
    excluded = [each for each in (*before, *globs) if str(each).startswith("!")]
    after = list(dict.fromkeys([*(admitted or ["!*"]), *excluded]))
    if set(after) - {"*"} == set(before) - {"*"}:
        return False
    server["toolFilters"] = after
    return True


def identity(server: JSON) -> str:
    """The same for two entries that reach the same server in the same way."""
    facts = {key: server.get(key) for key in ("command", "args", "env", "envFile", "cwd", "url", "headers")}
    text = json.dumps(facts, sort_keys=True, default=str).replace("~/", json.dumps(f"{Path.home()}/")[1:-1])
    return re.sub(r":-(\$\w+)?\}", "}", text)


def program_or_address(entry: JSON) -> str:
    """The same for two entries that have the same tools, though perhaps not the same variables or account."""
    return identity({key: value for key, value in own_keys(entry).items() if key in ("command", "args", "url")})


def _is_flag(value: Any, wanted: bool) -> bool:
    return str(value).lower() in (str(wanted).lower(), str(int(wanted)))


def _anchor(server: JSON, project: Path | None) -> None:
    """A client runs a project's server in the project; KOTA must be told to."""
    if project is None:
        return
    for key in {"cwd", "envFile"} & server.keys():
        if not server[key].startswith(("~", "$")):
            server[key] = str(project / server[key])
    words = [str(word) for word in (server.get("command", ""), *server.get("args", ())) if word]
    if "run" in words or any(not os.path.isabs(word) and os.path.exists(project / word) for word in words):
        server.setdefault("cwd", str(project))
