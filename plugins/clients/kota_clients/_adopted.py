"""After `kota secret adopt`, the record and the backups have marks in place of keys, which an undo fills in."""

import contextlib
import glob
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from kota_clients._backups import backups_of, rewrite_backup
from kota_clients._catalog import known_clients
from kota_clients._clients import own_files
from kota_clients._documents import map_strings, table
from kota_clients._lock import exclusively
from kota_core import JSON, ConfigError, Gateway, JsonFile, SecretStore

_MARK = re.compile(r"\$\{adopted:([^{}]+)\}")


def forget_keys(gateway: Gateway, names: Mapping[str, str]) -> Iterator[Path]:
    """`names` has each key's secret. Gives the clients' files, with the backups beside them."""

    def marked(text: str, keys: Iterable[str] = names) -> str:
        for key in sorted(keys, key=len, reverse=True):
            text = text.replace(key, f"${{adopted:{names[key]}}}")
        return text

    def mark_changes(document: JSON) -> None:
        for record in (record for ledger in document.values() for record in table(ledger).values()):
            for change in record["changes"]:
                change |= {key: map_strings(change[key], marked) for key in ("was", "wrote") if key in change}

    # Only a key that needs no escapes comes back to the byte. A backup that keeps another is then removed.
    plain = [key for key in names if json.dumps(key)[1:-1] == key]
    with exclusively(gateway):
        file = JsonFile(gateway.home / "installs.json")
        recorded = [Path(path) for ledger in file.read().values() for path in table(ledger)]
        if recorded:
            file.update(mark_changes)
        paths = dict.fromkeys(
            [*recorded, *(path for client in known_clients(gateway.home).values() for path in own_files(client))]
        )
        for backup in (each for path in paths for each in backups_of(path)):
            with contextlib.suppress(ConfigError):
                rewrite_backup(backup, lambda text: marked(text, plain))
    for path in paths:
        yield from (path, *sorted(path.parent.glob(f"{glob.escape(path.name)}*.bak")))


def with_keys(gateway: Gateway, recorded: Any) -> Any:
    """A part of the record, as it was before the adoption."""
    return json.loads(text_with_keys(gateway, json.dumps(recorded)))


def text_with_keys(gateway: Gateway, text: str) -> str:
    """The same for the text of a file in JSON or TOML."""
    return _MARK.sub(lambda mark: json.dumps(gateway.service(SecretStore).get(mark[1]), ensure_ascii=False)[1:-1], text)
