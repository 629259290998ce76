"""The installed packages. `importlib.metadata` would slow each launch with its mail and zip modules."""

import contextlib
import importlib
import os
import sys
from collections.abc import Iterator
from functools import reduce
from importlib.machinery import PathFinder
from typing import NamedTuple, Protocol


class Distribution(Protocol):
    def read_text(self, filename: str) -> str | None: ...


class _Folder(NamedTuple):
    path: str

    def read_text(self, filename: str) -> str | None:
        with contextlib.suppress(OSError), open(os.path.join(self.path, filename), encoding="utf-8") as file:
            return file.read()
        return None


class EntryPoint(NamedTuple):
    name: str
    value: str
    dist: Distribution

    def load(self) -> object:
        module, _, attribute = self.value.partition("[")[0].partition(":")
        return reduce(getattr, filter(None, attribute.strip().split(".")), importlib.import_module(module.strip()))


def distributions() -> dict[str, Distribution]:
    """By name, in the form `kota_core`. Of two with one name, the first on the path counts."""
    found: dict[str, Distribution] = {}
    for name, each in _in_folders() if _has_only_folders() else _anywhere():
        found.setdefault(name.lower().replace("-", "_").replace(".", "_"), each)
    return found


def entry_points(group: str) -> Iterator[EntryPoint]:
    for dist in distributions().values():
        section = ""
        for line in map(str.strip, (dist.read_text("entry_points.txt") or "").splitlines()):
            if line.startswith("[") and line.endswith("]"):
                section = line[1:-1]
            elif section == group and "=" in line and not line.startswith("#"):
                name, _, value = line.partition("=")
                yield EntryPoint(name.strip(), value.strip(), dist)


def _has_only_folders() -> bool:
    """False with a zip file, an egg or a frozen program."""
    finders = [each for each in sys.meta_path if hasattr(each, "find_distributions")]
    return finders == [PathFinder] and not any(os.path.isfile(each) or str(each).endswith(".egg") for each in sys.path)


def _in_folders() -> Iterator[tuple[str, Distribution]]:
    for folder in sys.path:
        with contextlib.suppress(OSError):
            for child in os.listdir(folder or "."):
                if child.lower().endswith((".dist-info", ".egg-info")):
                    yield child.rpartition(".")[0].partition("-")[0], _Folder(os.path.join(folder, child))


def _anywhere() -> Iterator[tuple[str, Distribution]]:
    from importlib import metadata

    return ((each.name or "", each) for each in metadata.distributions())
