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
from kota_clients._variables import Variables, as_literal, from_opencode
from kota_core import JSON, ConfigError, NamePatterns
from kota_toolbox import config_schema, expand_home, split_command_line

_OWN_KEYS = config_schema()["$defs"]["server"]["properties"].keys()
_SHAPES: dict[str, type] = {"command": str, "url": str, "cwd": str, "envFile": str, "args": list, "env": dict}
_SHAPES |= {"headers": dict}
_SHAPE_WORDS: dict[type, str] = {str: "a string", list: "a list", dict: "an object"}
_HTTP_SPELLINGS = ("streamable-http", "streamablehttp", "streamable_http")
_WITHOUT_MEANING = ("source", "settings", "gallery", "version")
# Where a file's client is unknown, a longer timeout is taken to be in milliseconds.
_LONGEST_SECONDS = 3600
_CLIENT_ONLY = ["headersHelper", "http_headers_helper", "authProviderType", "sandboxEnabled", "dev"]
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


def translate(entry: Any, origin: Origin, note: Callable[[str], None]) -> JSON:
    """The entry in KOTA's terms. A `ConfigError` says why it cannot be imported; `note` hears what is lost."""
    if not isinstance(entry, dict):
        raise UnreadableEntry("its entry is not an object")
    client, project = origin.client, origin.project
    if client.key == "opencode":
        entry = map_strings(entry, from_opencode)
    elif origin.verbatim and not client.expands_variables:
        entry = map_strings(entry, as_literal)
    server = own_keys(entry)
    if not server.get("command") and not server.get("url"):
        is_meant = not entry.keys() - {"enabled", "source", "remote"} or "settings" in entry  # a switch; an extension
        raise (ConfigError if is_meant else UnreadableEntry)("it has neither a command nor a URL")
    for key, shape in _SHAPES.items():
        if not isinstance(server.get(key, shape()), shape):
            raise UnreadableEntry(f"its {key} is not {_SHAPE_WORDS[shape]}")
    if (split := split_command_line(server)) != server:
        server = split
        note("its command was a whole command line, and is split into command and args")
    _convert_timeout(server, client, note)
    translate_oauth(server, client, origin.settings, note)
    if lost := [key for key in server if key not in _OWN_KEYS and key not in _WITHOUT_MEANING and server[key]]:
        note(f"{', '.join(lost)}: not carried over")
    server = {key: value for key, value in server.items() if key in _OWN_KEYS}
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


def client_only_keys(entry: JSON) -> list[str]:
    """The keys with which a client reaches or confines a server in a way that KOTA cannot take over."""
    return [key for key in _CLIENT_ONLY if entry.get(key) not in (None, False, "local", "dynamic_discovery", "oauth")]


def own_keys(entry: JSON) -> JSON:
    """The entry with clients' spellings of keys replaced by KOTA's, and without empty values."""
    server = {key: value for key, value in entry.items() if value is not None}
    if isinstance(nested := server.get("command"), dict):
        server |= {key: value for key, value in nested.items() if value is not None}
        server["command"] = server.pop("path", "")
    if isinstance(words := server.get("command"), list) and words:
        server |= {"command": words[0], "args": [*words[1:], *items(server, "args")]}
    if "httpUrl" in server:
        server |= {"type": "http", "url": server.pop("httpUrl")}
    renamed = {"serverUrl": "url", "http_headers": "headers", "env_vars": "inheritEnv", "transport": "type"}
    renamed |= {"startup_timeout_sec": "startTimeout", "environment": "env"}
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
    for key in ("includeTools", "enabled_tools"):
        if key in server:
            narrow(server, [glob.escape(str(name).partition("(")[0]) for name in items(server, key)] or ["!*"])
            del server[key]
    for key in ("excludeTools", "disabledTools", "disabled_tools"):
        narrow(server, [f"!{glob.escape(str(name))}" for name in items(server, key)])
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


def _convert_timeout(server: JSON, client: Client, note: Callable[[str], None]) -> None:
    for key in ("timeout", "startTimeout", "tool_timeout_sec", "startup_timeout_ms"):
        if isinstance(text := server.get(key), str) and re.fullmatch(r"\s*[0-9]{1,12}(\.[0-9]+)?\s*", text):
            server[key] = float(text) if "." in text else int(text)
        elif type(server.get(key, 0)) not in (int, float):
            note(f"its {key} is not a number, and is left out")
            del server[key]
    if type(timeout := server.get("timeout")) in (int, float):
        if client.key in ("gemini", "claude-code", "opencode") or server["timeout"] > _LONGEST_SECONDS:
            server["timeout"] = _seconds(timeout)
        if server["timeout"] <= 0:
            del server["timeout"]
    if "tool_timeout_sec" in server:
        server["timeout"] = server.pop("tool_timeout_sec")
    if type(server.get("startup_timeout_ms")) in (int, float):
        server["startTimeout"] = _seconds(server.pop("startup_timeout_ms"))


def _seconds(milliseconds: Any) -> Any:
    return milliseconds // 1000 if milliseconds % 1000 == 0 else milliseconds / 1000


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
