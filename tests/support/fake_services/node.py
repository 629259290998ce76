"""Makers' descriptions and simulators that come from npm, installed on first use."""

from support.servers import DOWNLOADS, download_once, need


def node_package(name, version):
    """The package's folder."""
    prefix = DOWNLOADS / f"{name.replace('/', '-')}-{version}"
    install = [need("npm"), "install", "--silent", "--ignore-scripts", "--prefix", str(prefix)]
    download_once(prefix.name, [*install, f"{name}@{version}"])
    return prefix / "node_modules" / name
