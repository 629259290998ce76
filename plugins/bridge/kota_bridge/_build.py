"""Telling one installation's code from the next, also where an upgrade from git leaves every version as it was."""

import hashlib
from importlib import metadata


def installed_build() -> str:
    packages = [metadata.distribution("kota-core"), *(each.dist for each in metadata.entry_points(group="kota"))]
    # RECORD has a hash of each installed file.
    texts = sorted(f"{each.read_text('METADATA')}{each.read_text('RECORD')}" for each in packages if each)
    return hashlib.sha256("".join(texts).encode()).hexdigest()[:32]
