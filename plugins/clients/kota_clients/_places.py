"""Paths as `clients.toml` writes them."""

import glob
import os
import re
import sys
from pathlib import Path

_REFERENCE = re.compile(r"\$\{(\w+)(?::-([^{}]*))?\}")


def paths_for(written: str, beside: Path) -> list[Path]:
    """None where a variable is not set. `*` stands for a name that exists; the file itself need not."""
    values = {found[0]: _value(found[1]) or found[2] for found in _REFERENCE.finditer(written)}
    if not all(values.values()):
        return []
    path = beside / os.path.expanduser(_REFERENCE.sub(lambda found: values[found[0]], written))
    if "*" not in written:
        return [Path(os.path.normpath(path))]
    pattern = glob.escape(os.path.normpath(path if "*" in path.name else path.parent)).replace("[*]", "*")
    return [Path(each) if "*" in path.name else Path(each, path.name) for each in sorted(glob.glob(pattern))]


def _value(name: str) -> str | None:
    if name != "settings":
        return os.environ.get(name)
    if sys.platform == "darwin":  # desktop apps take no notice of XDG_CONFIG_HOME there
        return "~/Library/Application Support"
    return os.environ.get("APPDATA" if sys.platform == "win32" else "XDG_CONFIG_HOME") or (
        "~/AppData/Roaming" if sys.platform == "win32" else "~/.config"
    )
