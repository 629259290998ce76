"""Keeping true an entry that names one version."""

from collections.abc import MutableMapping
from functools import reduce
from operator import getitem
from typing import Any

from kota_toolbox import ServerConfig


def rename_version(document: MutableMapping[str, Any], server: ServerConfig, old: str, new: str) -> bool:
    """False if the entry does not spell it out, as where a variable gives it."""
    entry = reduce(getitem, server.keys, document)
    for words in (each for key in ("args", "command") if isinstance(each := entry.get(key), list)):
        for at, word in enumerate(words):
            if word == old or str(word).endswith(f"={old}"):
                words[at] = word.removesuffix(old) + new
                return True
    if isinstance(line := entry.get("command"), str) and old in line.split():
        entry["command"] = f"{line} ".replace(f" {old} ", f" {new} ", 1)[:-1]
        return True
    return False
