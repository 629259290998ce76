"""The clients of `clients.toml`: KOTA's own, and those that the user has added in the home."""

import functools
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from attrs import evolve

from kota_clients._clients import UNKNOWN, Client, own_files, project_of
from kota_clients._documents import KeyPath, read_document, table
from kota_clients._places import paths_for
from kota_core import JSON, ConfigError, KotaError, did_you_mean

_GEMINI_TOP_KEYS = {"ui", "general", "security", "selectedAuthType", "excludeTools", "mcp", "allowMCPServers"}
_GEMINI_SERVER_KEYS = {"httpUrl", "includeTools", "excludeTools", "trust"}
_PATHS = ("files", "macos_files", "windows_files", "new_file")
_NOT_INHERITED = (*_PATHS, "title", "aliases", "project_files", "rule_files", "says")


def _is_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) and each for each in value)


def _is_key_paths(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(each and _is_texts(each) for each in value)


_KINDS: list[tuple[str, Callable[[Any], bool], str]] = [
    ("title like new_file says", lambda value: isinstance(value, str), "a string"),
    ("files macos_files windows_files project_files rule_files aliases", _is_texts, "a list of strings"),
    ("sections default_timeouts", _is_key_paths, 'lists of keys, as in [["mcp", "servers"]]'),
    ("expands_variables in_terminal defers_tools reads_one_file", lambda value: type(value) is bool, "true or false"),
    ("call_seconds most_tools", lambda value: type(value) is int and value > 0, "a whole number"),
    ("entry", lambda value: isinstance(value, dict), "a table"),
    ("off", lambda value: list(map(type, table(value).values())) == [bool], "one switch, as in { disabled = true }"),
    ("timeout_unit", lambda value: value in ("s", "ms"), '"s" or "ms"'),
    (
        "tool_name",
        lambda value: bool(re.fullmatch(r"[^{}]*\{server\}[^{}]+\{tool\}", str(value))),
        '"{server}_{tool}" or the like',
    ),
]
_KEYS = {key: (fits, words) for keys, fits, words in _KINDS for key in keys.split()}


@functools.cache
def _built_in() -> JSON:
    return read_document(Path(__file__).with_name("clients.toml"))


def known_clients(home: Path) -> dict[str, Client]:
    facts, path = dict(_built_in()), home / "clients.toml"
    for key, given in read_document(path).items():
        facts[key] = _checked(f"{path}: {key}", key, given)
    clients = {}
    for key, own in facts.items():
        inherited = {
            name: value for name, value in facts.get(own.get("like"), {}).items() if name not in _NOT_INHERITED
        }
        if client := _client(key, inherited | own | {"like": inherited.get("like", own.get("like", key))}):
            clients[key] = client
    return clients


def _checked(where: str, key: str, given: Any) -> JSON:
    if not isinstance(given, dict) or not re.fullmatch(r"[\w-]+", key) or key in (UNKNOWN, "kota", "all"):
        raise ConfigError(f"{where}: expected a table with a name of its own, such as [my-editor].")
    given = {
        name: [value] if isinstance(value, str) and name.endswith("files") else value for name, value in given.items()
    }
    for name, value in given.items():
        if name not in _KEYS:
            hint = did_you_mean(name, _KEYS) or f" The keys are: {', '.join(_KEYS)}."
            raise ConfigError(f"{where}.{name}: unknown key.{hint}")
        if not _KEYS[name][0](value):
            raise ConfigError(f"{where}.{name}: expected {_KEYS[name][1]}.")
    if "like" in given and given["like"] not in _built_in():
        raise ConfigError(f"{where}.like: expected one of {', '.join(_built_in())}.")
    if not given.get("files") and key not in _built_in():
        raise ConfigError(f'{where}.files: is missing. Name its config, as in files = ["~/.{key}/mcp.json"].')
    own = {
        name: value for name, value in _built_in().get(key, {}).items() if name not in _PATHS or "files" not in given
    }
    return {**own, **given}


def _client(key: str, facts: JSON) -> Client | None:
    """None if it has no file on this machine."""
    system = {"darwin": "macos_files", "win32": "windows_files"}.get(sys.platform, "")
    files = [path for each in facts.get(system) or facts["files"] for path in paths_for(each, Path.home())]
    if not files:
        return None
    files = files[-1:] if facts.get("reads_one_file") else list(dict.fromkeys(files))
    new = paths_for(facts["new_file"], Path.home()) if "new_file" in facts else []
    path = next(filter(os.path.exists, reversed(files)), (new or files)[-1])
    given = {name: _frozen(value) for name, value in facts.items() if name not in (*_PATHS, "reads_one_file")}
    given |= {"off": given["off"][0]} if "off" in given else {}
    return Client(**{"key": key, "title": key, "path": path, "files": tuple(files), **given})


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return tuple((key, _frozen(each)) for key, each in value.items())
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def client_named(clients: dict[str, Client], name: str) -> Client:
    for client in clients.values():
        if name in (client.key, *client.aliases):
            return client
    names = [each for client in clients.values() for each in (client.key, *client.aliases)]
    hint = did_you_mean(name, names) or f" There are: {', '.join(names)}."
    raise KotaError(f"{name} is not a client.{hint}")


def recorded_client(clients: dict[str, Client], key: str, path: Path) -> Client | None:
    """The client of a file that KOTA has changed; None for KOTA's own files."""
    if key in clients or key == "kota":
        return clients.get(key)
    try:
        return stranger(clients, path, read_document(path))
    except ConfigError:  # whoever reads it next will say so
        return stranger(clients, path, {})


def stranger(clients: dict[str, Client], path: Path, document: JSON) -> Client:
    """A client that KOTA knows only by this file, which may be in another's format."""
    plain = _by_keys(clients, path, document)
    if plain is None or plain.like not in ("opencode", "goose"):  # whose entries have a shape of their own
        usual = [(key,) for key in ("mcpServers", "servers", "context_servers", "mcp_servers") if key in document]
        plain = Client(UNKNOWN, path.name, path, sections=([*usual, *_server_tables(document), ("mcpServers",)][0],))
    return evolve(plain.with_file(path), key=UNKNOWN, title=path.name, says=None, project_files=(), rule_files=())


def owner_of(clients: dict[str, Client], path: Path) -> Client | None:
    return next((each for each in clients.values() if path in own_files(each) or project_of(path, each)), None)


def client_of(clients: dict[str, Client], path: Path, document: JSON) -> Client:
    """By the file's place, else by its keys."""
    return owner_of(clients, path) or _by_keys(clients, path, document) or Client(UNKNOWN, path.name, path)


def _by_keys(clients: dict[str, Client], path: Path, document: JSON) -> Client | None:
    for key, section in (("codex", "mcp_servers"), ("zed", "context_servers"), ("vscode", "servers")):
        if section in document:
            return clients.get(key)
    entries = [entry for entry in table(document, "mcpServers").values() if isinstance(entry, dict)]
    if nested := table(document, "mcp", "servers"):
        is_opencode = any(table(nested, name).get("type") in ("local", "remote") for name in nested)
        return clients.get("opencode" if is_opencode else "vscode")
    if any(table(document, "mcp", name).keys() & {"type", "command", "url"} for name in table(document, "mcp")):
        return clients.get("opencode")
    if any(table(entry).keys() & {"cmd", "uri"} for entry in table(document, "extensions").values()):
        return clients.get("goose")
    if document.keys() & {"projects", "numStartups", "permissions"}:
        return clients.get("claude-code")
    if document.keys() & _GEMINI_TOP_KEYS or any(entry.keys() & _GEMINI_SERVER_KEYS for entry in entries):
        return clients.get("gemini")
    return clients.get("claude-desktop") if path.name == "claude_desktop_config.json" else None


def _server_tables(holder: JSON, above: KeyPath = ()) -> Iterator[KeyPath]:
    """Tables such as `amp.mcpServers`, whose name speaks of MCP and whose entries have a command or a URL."""
    for key in holder if len(above) < 3 else ():
        has_servers = any(table(each).keys() & {"command", "url"} for each in table(holder, key).values())
        if "mcp" in "".join((*above, key)).lower() and has_servers:
            yield (*above, key)
        yield from _server_tables(table(holder, key), (*above, key))
