"""Where a tool's server stands, for `under`."""

import os
from urllib.parse import unquote, urlsplit

from kota_core import Entry, Gateway, current_connection
from kota_rules._paths import Place

_CONTAINERS = ("docker", "podman", "ssh")


def place_of(gateway: Gateway, entry: Entry, sessions_folder: str | None) -> Place:
    connection = current_connection()
    folder = str((connection and connection.origin.folder) or sessions_folder or os.getcwd())
    toolboxes = gateway.collect("kota_toolboxes") if entry.original_name is not None else []
    if (config := next((each.config_of(entry.source) for each in toolboxes), None)) is None:
        return Place([folder])
    options = config.options
    words = [str(each) for each in (options.get("command"), *options.get("args", ()))]
    # Also behind a launcher, as in `cmd /c docker run` or `sudo docker run`.
    if "command" not in options or any(
        os.path.basename(each).removesuffix(".exe") in _CONTAINERS for each in words[:3]
    ):
        return Place([])
    home = options.get("env", {}).get("HOME")
    if "cwd" not in options and options.get("instances") == "one":  # it runs in the folder of whoever came first
        return Place([], home)
    folders = [own := options.get("cwd", folder)]
    # The filesystem server starts from a folder that it was given, on its command line or as a root.
    if any("filesystem" in each for each in words):
        given = (os.path.join(own, os.path.expanduser(each)) for each in words[1:] if each)
        folders += [*filter(os.path.isdir, given), *_roots(options.get("roots"), folder)]
    return Place(folders, home)


def _roots(roots: object, clients_folder: str) -> list[str]:
    if isinstance(roots, list):
        return [unquote(urlsplit(each["uri"]).path) for each in roots]
    connection = current_connection()
    return [clients_folder] if connection and connection.capabilities.get("roots") is not None else []
