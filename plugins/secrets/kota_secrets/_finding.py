"""Recognising the keys that stand in plain text in the toolbox config and `.env`."""

import io
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kota_core import JSON, Gateway, Secrets, TextFile
from kota_secrets._cipher import KEY, OLD_KEY

if TYPE_CHECKING:
    from kota_toolbox import ServerConfig

_SECTIONS = ("mcpServers", "servers", "context_servers")
_TABLES = ("env", "headers", "oauth", "auth")
_LINES = ("command", "args", "arguments", "url", "httpUrl", "serverUrl")
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]{6,})@")
_AFTER_SCHEME = re.compile(r"\b(?:Bearer|Basic) ([\w.~+/=-]{6,})")
_REFERENCE = re.compile(r"\$\{|^\$\w+$|\{(env|file):")

Replace = Callable[[str, str], str]
"""Gets a key and a name that would suit it, and returns what to write in its place."""


def servers_of(gateway: Gateway) -> "list[ServerConfig]":
    return [server for toolboxes in gateway.collect("kota_toolboxes") for server in toolboxes.read_config()]


def config_path(gateway: Gateway) -> Path | None:
    return next((toolboxes.config_path for toolboxes in gateway.collect("kota_toolboxes")), None)


def entries_in(document: JSON) -> Iterator[tuple[str, JSON]]:
    """Every server's name and entry, disabled ones too."""
    for holder in (document, *_table(document, "toolboxes").values()):
        for section in _SECTIONS:
            yield from ((name, each) for name, each in _table(holder, section).items() if isinstance(each, dict))


def variables_in(path: Path) -> dict[str, str]:
    from dotenv import dotenv_values

    text = TextFile(path).read_text() or ""
    values = dotenv_values(stream=io.StringIO(text, newline=None), interpolate=False)
    return {name: value for name, value in values.items() if value}


def keys_in(text: str, name: str, before: str = "") -> list[str]:
    """`name` is that of its variable or header, and `before` the word before it on a command line."""
    known = Secrets()
    known.add_named({name.replace("-", "_"): text})
    # A command line with spaces is looked at word by word, and a value such as "X-Key: 123" as a whole.
    for words in ([before, text], text.split()):
        known.add_arguments(words)
    for value in (*_URL_PASSWORD.findall(text), *_AFTER_SCHEME.findall(text)):
        known.add(value)
    found: list[str] = []
    for value in known.found_in(text):
        value = value.removeprefix("Bearer ").removeprefix("Basic ")
        is_path = value.startswith(("/", "~", ".")) and os.path.exists(os.path.expanduser(value))
        if not is_path and not _REFERENCE.search(value) and not any(value in longer for longer in found):
            found.append(value)
    return [value for value in found if not any(value in each for each in re.findall(r"\$\{[^{}]*\}", text))]


def replace_keys(server: str, entry: JSON, replace: Replace) -> None:
    """Edit an entry in place."""

    def replaced(text: Any, label: str, name: str = "", before: str = "") -> Any:
        for key in keys_in(text, name, before) if isinstance(text, str) else ():
            text = text.replace(key, replace(key, label))
        return text

    fixed = [_table(override, "arguments") for override in _table(entry, "toolOverrides").values()]
    for table in (*(_table(entry, key) for key in _TABLES), *fixed):
        for name, value in table.items():
            table[name] = replaced(value, name if table is entry.get("env") else f"{server}_{name}", name)
    for key in _LINES:
        if isinstance(value := entry.get(key), list):
            pairs = zip(["", *map(str, value)], value, strict=False)
            entry[key] = [replaced(word, f"{server}_key", before=before) for before, word in pairs]
        elif isinstance(value, dict):  # Zed
            replace_keys(server, value, replace)
        elif value:
            entry[key] = replaced(value, f"{server}_key")


def keys_within(value: object, server: str = "") -> Iterator[tuple[str, str]]:
    """Each key, and a name for it, in the servers' entries at any depth of a document in any client's format."""
    if isinstance(value, list):
        for each in value:
            yield from keys_within(each, server)
    elif isinstance(value, dict):
        server = str(value["place"][-1]) if isinstance(value.get("place"), list) and value["place"] else server
        found: list[tuple[str, str]] = []

        def note(key: str, label: str) -> str:
            found.append((key, label))
            return key

        if value.keys() & {*_LINES, "openapi"}:
            spelt = {"env": "environment", "headers": "http_headers"}
            replace_keys(server, value | {own: value[key] for own, key in spelt.items() if key in value}, note)
        yield from found
        for name, each in value.items():
            yield from keys_within(each, server if name in ("was", "wrote", "changes") else name)


def is_kotas_own(variable: str) -> bool:
    """KOTA reads these before it can read a secret. A proxy's address is also inherited by every server."""
    early = (KEY, OLD_KEY, "KOTA_DATABASE_URL", "KOTA_REDIS_URL", "MCP_AUTH_TOKEN")
    return variable in early or variable.upper() in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")


def keys_among(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if keys_in(value, name)}


def _table(holder: object, key: str) -> JSON:
    return holder[key] if isinstance(holder, dict) and isinstance(holder.get(key), dict) else {}
