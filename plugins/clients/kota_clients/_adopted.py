"""Keeping the keys that `kota secret adopt` has moved out of `installs.json`, so that an undo still restores them."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from kota_clients._clients import known_clients, own_files
from kota_core import Gateway, JsonFile, SecretStore

_MARK = re.compile(r"\$\{adopted:([^{}]+)\}")


def forget_keys(gateway: Gateway, names: Mapping[str, str]) -> Iterator[Path]:
    """`names` has each key's secret. Gives the clients' files and the backups, which may hold the keys too."""
    file = JsonFile(gateway.home / "installs.json")
    recorded = [Path(path) for ledger in file.read().values() if isinstance(ledger, dict) for path in ledger]

    def marked(text: str) -> str:
        for key in sorted(names, key=len, reverse=True):
            for form in (json.dumps(key), json.dumps(key, ensure_ascii=False)):
                text = text.replace(form[1:-1], f"${{adopted:{names[key]}}}")
        return text

    if recorded:
        file.update_text(marked)
    for path in (*recorded, *(path for client in known_clients().values() for path in own_files(client))):
        yield from (path, *sorted(each for each in path.parent.glob("*.bak") if each.name.startswith(path.name)))


def with_keys(gateway: Gateway, recorded: Any) -> Any:
    """A part of the record, as it was before the adoption."""
    return json.loads(text_with_keys(gateway, json.dumps(recorded)))


def text_with_keys(gateway: Gateway, text: str) -> str:
    """The same for the text of a file in JSON or TOML."""
    return _MARK.sub(lambda mark: json.dumps(gateway.service(SecretStore).get(mark[1]), ensure_ascii=False)[1:-1], text)
