"""What of the user's a project's servers ask for."""

import re
from collections.abc import Iterator
from typing import Any

from kota_core import JSON

# Wider than what the toolbox expands, which gives a project nothing that is not found here.
_REFERENCE = re.compile(r"\$\{(?:(secret|user_secret):|env:)?([A-Za-z_0-9][\w.-]*)|^\$([A-Za-z_]\w*)$")
_OF_KOTA = ("workspaceFolder", "workspaceFolderBasename", "userHome", "pathSeparator")


def wanted_by(servers: JSON) -> list[str]:
    """Each variable's name, `secret:NAME`, `inheritEnv:GLOB` and `envFile:PATH`."""
    wanted = set()
    for entry in servers.values():
        for found in (found for text in _texts(entry) for found in _REFERENCE.finditer(text)):
            wanted.add(f"{found[1]}:{found[2]}" if found[1] else found[2] or found[3])
        inherited = ["*"] if entry.get("inheritEnv") is True else _texts(entry.get("inheritEnv"))
        wanted |= {f"inheritEnv:{glob}" for glob in inherited if not glob.startswith("!")}
        wanted |= {f"envFile:{path}" for path in _texts(entry.get("envFile"))}
    return sorted(wanted.difference(_OF_KOTA))


def _texts(value: Any) -> Iterator[str]:
    rest = [value]
    while rest:
        if isinstance(item := rest.pop(), str):
            yield item
        elif isinstance(item, dict | list):
            rest += item.values() if isinstance(item, dict) else item
