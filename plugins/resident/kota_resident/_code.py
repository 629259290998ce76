"""Noticing that KOTA or a plugin was installed, upgraded, removed or edited since this process began."""

import contextlib
import os
import sys
import sysconfig

Stamp = tuple[int, int, int] | None


class Code:
    def __init__(self) -> None:
        self._packages = packages()
        self._installed = tuple({sysconfig.get_path(key) for key in ("stdlib", "platstdlib", "purelib", "platlib")})
        self._sources: dict[str, Stamp] = {}
        """Of the modules that run from elsewhere, as those of an editable install do."""
        self._modules = 0

    def has_changed(self) -> bool:
        if self._modules != len(sys.modules):
            self._modules = len(sys.modules)
            for path in (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())):
                if isinstance(path, str) and path not in self._sources and not path.startswith(self._installed):
                    self._sources[path] = stamp(path)
        return packages() != self._packages or any(stamp(path) != old for path, old in self._sources.items())


def packages() -> dict[str, Stamp]:
    """An upgrade from git may leave every version as it was, so this goes by the files."""
    found = {}
    for folder in sys.path:
        with contextlib.suppress(OSError):
            for name in (each for each in os.listdir(folder) if each.endswith(".dist-info")):
                path = os.path.join(folder, name, "METADATA")
                found[path] = stamp(path)
    return found


def stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
