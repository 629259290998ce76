"""Telling one installation's code from the next, also where an upgrade from git leaves every version as it was."""

import hashlib
from importlib import metadata

from kota_core import Gateway, __version__


def installed_build(gateway: Gateway) -> str:
    plugins = [(key, each.version, each.read_record()) for key, each in gateway.bundles.installed.items()]
    core = __version__, metadata.distribution("kota-core").read_text("RECORD")
    return hashlib.sha256(repr([core, plugins]).encode()).hexdigest()[:32]
