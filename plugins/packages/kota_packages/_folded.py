"""Our packages that have become part of another.

Each stays in the repository without code, and depends on its successor: the `kota upgrade` of an older release asks for
every package that is installed, and someone's plugin may depend on one.
"""

from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

SUCCESSORS = {
    "kota-completion": "kota-toolkit",
    "kota-security": "kota-policy",
    "kota-sse": "kota-http",
    "kota-status-page": "kota-console",
}


def leftovers() -> list[str]:
    """Those that are installed, though no plugin depends on them."""
    lines = [line for each in metadata.entry_points(group="kota") if each.dist for line in each.dist.requires or ()]
    needed = {canonicalize_name(Requirement(line).name) for line in lines}
    return [name for name in SUCCESSORS if name not in needed and any(metadata.distributions(name=name))]
