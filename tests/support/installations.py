"""A smaller installation for the processes that a test launches: the extra `gateway`, and the plugins that it names."""

import functools
import re
import tomllib
from importlib import metadata

from support.servers import ROOT


def _name_in(requirement):
    return re.match(r"[\w-]+", requirement)[0].replace("_", "-")


@functools.cache
def _plugins():
    return {point.name: point.dist for point in metadata.entry_points(group="kota")}


def hide_all_but(keys, folder):
    """Fill a folder for `PYTHONPATH`. Of two packages with one name the first counts, and these have no entry point."""
    assert set(keys) <= _plugins().keys(), f"No plugin is named {set(keys) - _plugins().keys()}."
    unneeded = {_name_in(dist.name): dist for dist in _plugins().values()}
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    needed = ["kota-core", *extras["gateway"], *(_plugins()[key].name for key in keys)]
    while needed:
        if dist := unneeded.pop(_name_in(needed.pop()), None):
            needed += [each for each in dist.requires or () if ";" not in each]
    for name, dist in unneeded.items():
        (info := folder / f"{name.replace('-', '_')}-{dist.version}.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.4\nName: {name}\nVersion: {dist.version}\n")
    return folder
