"""A server's entry: from a client's terms into KOTA's, and what makes two entries the same server."""

import glob
import json
import os
import re
import unicodedata
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from kota_clients._clients import Client
from kota_clients._documents import items, table
from kota_core import JSON, ConfigError, NamePatterns
from kota_toolbox import config_schema

_OWN_KEYS = config_schema()["$defs"]["server"]["properties"].keys()
_SHAPES: dict[str, type] = {"command": str, "url": str, "cwd": str, "envFile": str, "args": list, "env": dict}
_SHAPES |= {"headers": dict}
_SHAPE_WORDS: dict[type, str] = {str: "a string", list: "a list", dict: "an object"}
_HTTP_SPELLINGS = ("streamable-http", "streamablehttp", "streamable_http")
_WITHOUT_MEANING = ("source", "settings", "gallery", "version")
_REFERENCE = re.compile(r"(?<!\$)\$\{(?:(\w+):(?!-))?([^{}:]+)(:-[^{}]*)?\}")
_BARE_REFERENCE = re.compile(r"(?<!\$)\$([A-Za-z_]\w*)")
_EDITOR_VARIABLES = ("userHome", "pathSeparator", "/")
# Where a file's client is unknown, a longer timeout is taken to be in milliseconds.
_LONGEST_SECONDS = 3600


def translate(entry: Any, client: Client, project: Path | None, note: Callable[[str], None]) -> JSON:
    """The entry in KOTA's terms. A `ConfigError` says why it cannot be imported; `note` hears what is lost."""
    if not isinstance(entry, dict):
        raise ConfigError("its entry is not an object")
    server = own_keys(entry)
    if not server.get("command") and not server.get("url"):
        raise ConfigError("it has neither a command nor a URL")
    for key, shape in _SHAPES.items():
        if not isinstance(server.get(key, shape()), shape):
            raise ConfigError(f"its {key} is not {_SHAPE_WORDS[shape]}")
    _convert_timeout(server, client)
    if lost := [key for key in server if key not in _OWN_KEYS and key not in _WITHOUT_MEANING and server[key]]:
        note(f"{', '.join(lost)}: not carried over")
    server = {key: value for key, value in server.items() if key in _OWN_KEYS}
    for key, value in server.items():
        server[key] = _map_strings(value, _Variables(server, key, client, project, note).translate)
    _anchor(server, project)
    return server


def own_keys(entry: JSON) -> JSON:
    """The entry with clients' spellings of keys replaced by KOTA's, and without empty values."""
    server = {key: value for key, value in entry.items() if value is not None}
    if isinstance(nested := server.get("command"), dict):
        server |= {key: value for key, value in nested.items() if value is not None}
        server["command"] = server.pop("path", "")
    if "httpUrl" in server:
        server |= {"type": "http", "url": server.pop("httpUrl")}
    renamed = {"serverUrl": "url", "http_headers": "headers", "env_vars": "inheritEnv", "transport": "type"}
    renamed |= {"startup_timeout_sec": "startTimeout"}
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
    return re.sub(r":-(\$\w+)?\}", "}", json.dumps(facts, sort_keys=True, default=str))


def variables_in(server: JSON, *, needed: bool = False) -> list[str]:
    """The names that an entry refers to; with `needed`, only those without a default."""
    references = _REFERENCE.findall(json.dumps(server, default=str))
    names = [name for _, name, default in references if not (needed and default) and name not in _EDITOR_VARIABLES]
    return list(dict.fromkeys(names))


def _is_flag(value: Any, wanted: bool) -> bool:
    return str(value).lower() in (str(wanted).lower(), str(int(wanted)))


def _convert_timeout(server: JSON, client: Client) -> None:
    for key in ("timeout", "startTimeout", "tool_timeout_sec", "startup_timeout_ms"):
        if isinstance(text := server.get(key), str) and re.fullmatch(r"\s*[0-9]{1,12}(\.[0-9]+)?\s*", text):
            server[key] = float(text) if "." in text else int(text)
    if type(timeout := server.get("timeout")) in (int, float):
        if client.key in ("gemini", "claude-code") or server["timeout"] > _LONGEST_SECONDS:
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


def _map_strings(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, Mapping):
        return {key: _map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_strings(item, change) for item in value]
    return value if isinstance(value, int | float | None) else change(str(value))


class _Variables:
    """Rewrites the references in one key of an entry, so that KOTA gives the server what its client did."""

    def __init__(self, server: JSON, key: str, client: Client, project: Path | None, note: Callable[[str], None]):
        self._server, self._key, self._client, self._project, self._note = server, key, client, project, note

    def translate(self, text: str) -> str:
        if self._client.key == "gemini":
            text = _BARE_REFERENCE.sub(self._brace, text)
        return _REFERENCE.sub(self._replace, text)

    def _brace(self, reference: re.Match[str]) -> str:
        if self._key != "args":
            return f"${{{reference[1]}:-}}"
        # Gemini passes an unset one on as it is: it may be a shell's own, as in `rm -r $folder/*`.
        return reference[0] if reference[1] in self._server.get("env", ()) else f"${{{reference[1]}:-{reference[0]}}}"

    def _replace(self, reference: re.Match[str]) -> str:
        scope, name, default = reference.groups("")
        if scope == "input":
            variable = re.sub(r"^(?=\d)|[^A-Za-z0-9]", "_", name).upper()
            self._note(f"KOTA cannot prompt for {reference[0]}, so it reads {variable}")
            return f"${{{variable}}}"
        if scope == "env":
            return f"${{{name}{default}}}"
        if name in ("workspaceFolder", "workspaceRoot", "workspaceFolderBasename", "CLAUDE_PROJECT_DIR"):
            if self._project is None:
                raise ConfigError(f"it uses {reference[0]}, which differs from project to project")
            return self._project.name if name.endswith("Basename") else str(self._project)
        if scope and self._client.expands_variables:
            raise ConfigError(f"it uses {reference[0]}, which only {self._client.title} can fill in")
        # Programs such as a shell or mcp-remote expand their own arguments.
        is_for_the_program = name in self._server.get("env", ()) or not (
            self._client.expands_variables or name in os.environ
        )
        return f"${reference[0]}" if self._key == "args" and is_for_the_program and not scope else reference[0]
