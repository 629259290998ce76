"""Makers' descriptions and simulators that come from npm, installed on first use."""

import subprocess

from filelock import FileLock
from support.servers import DOWNLOADS, need


def node_package(name, version):
    """The package's folder."""
    prefix = DOWNLOADS / f"{name.replace('/', '-')}-{version}"
    prefix.mkdir(parents=True, exist_ok=True)
    with FileLock(prefix / "lock"):
        if not (prefix / "done").exists():
            install = [need("npm"), "install", "--silent", "--ignore-scripts", "--prefix", str(prefix)]
            subprocess.run([*install, f"{name}@{version}"], check=True)
            (prefix / "done").touch()
    return prefix / "node_modules" / name
