"""An entry's `sandbox` value, once it has been checked."""

import os
import re
from pathlib import Path
from typing import Any

from attrs import frozen

from kota_core import ConfigError, did_you_mean

_KEYS = ("read", "write", "network")
_HOST = re.compile(r"((?:\*\.(?=.+\.))?[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:]+\])(?::(\d{1,5}))?")
LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


@frozen
class Policy:
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    network: tuple[tuple[str, int | None], ...] = ()
    """Hosts, each with its port, or None for any."""


def address(host: str, port: int | None) -> str:
    return f"{host}:{port}" if port else host


def read_policy(value: Any, folder: Path, *, is_a_project: bool = False) -> Policy:
    """Relative paths start at `folder`. Raises a `ConfigError` that begins with the key at fault."""
    lists = {} if value is True else value
    for key, items in lists.items():
        if key not in _KEYS:
            hint = did_you_mean(key.lower(), _KEYS) or f" Use {', '.join(_KEYS)}."
            raise ConfigError(f"sandbox.{key}: unknown key.{hint}")
        if not isinstance(items, list) or not all(isinstance(item, str) and item.strip() for item in items):
            raise ConfigError(f"sandbox.{key}: expected a list of strings, none empty. Put them between [ ].")
        for item in (item for item in items if item.lstrip().startswith("!")):
            raise ConfigError(f'sandbox.{key}: {item}: "!" makes no exception here. Name only what is allowed.')
    if is_a_project:  # there `.` does mean the folder of the file
        lists = lists | {k: [str(folder / os.path.expanduser(e)) for e in lists.get(k, ())] for k in ("read", "write")}
    read, write = (tuple(_path(each, folder, key) for each in lists.get(key, ())) for key in ("read", "write"))
    return Policy(read, write, tuple(map(_host, lists.get("network", ()))))


def _path(text: str, folder: Path, key: str) -> Path:
    path = Path(os.path.abspath(folder / os.path.expanduser(text)))
    if path == folder and not os.path.isabs(os.path.expanduser(text)):  # it was surely meant as the working folder
        raise ConfigError(f"sandbox.{key}: {text} would be {folder}, where the config is. Give the folder's full path.")
    if not os.path.exists(path):
        fix = "Name a folder or file, without wildcards." if "*" in text else "Make it, or correct the path."
        raise ConfigError(f"sandbox.{key}: {path} does not exist. {fix}")
    return path


def _host(text: str) -> tuple[str, int | None]:
    found = _HOST.fullmatch(text.strip().lower())
    if not found or not 0 < int(found[2] or 1) < 65536:
        raise ConfigError(f"sandbox.network: {text} is not HOST[:PORT]. Write api.example.com or *.example.com:443.")
    return found[1], int(found[2]) if found[2] else None
