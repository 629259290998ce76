"""What `kota install` has changed in clients' files, kept in `installs.json` so that it can be undone."""

import hashlib
import os
import time
from pathlib import Path

from kota_clients._documents import Edits, KeyPath, edit_document, items, read_document, table, value_at
from kota_core import JSON, ConfigError, Gateway, JsonFile, KotaError, TextFile


class Records:
    """For each file: its `client`, its first `backup`, the `digest` that it was left with, and the `changes`."""

    def __init__(self, gateway: Gateway) -> None:
        self._file = JsonFile(gateway.home / "installs.json")

    def all(self) -> dict[Path, JSON]:
        return {Path(path): record for path, record in table(self._file.read(), "files").items()}

    def changed_places(self, path: Path) -> list[KeyPath]:
        return [tuple(change["place"]) for change in self.all().get(path, {}).get("changes", ())]

    def edit(self, path: Path, client: str, edits: Edits) -> Path | None:
        """Back a file up, note what its keys hold, and edit it. Returns the backup."""
        document, earlier = read_document(path), self.all().get(path)
        backup = _back_up(path)
        record = earlier or {"client": client, "backup": backup and str(backup), "digest": _digest(path), "changes": []}
        changes = {tuple(change["place"]): change for change in record["changes"]}
        for place, value in edits.items():
            change = {"place": list(place), "was": value_at(document, *place)}
            if value is None:  # an entry that is removed a second time comes back as the user last wrote it
                changes[place] = change | {"removed": True}
            elif isinstance(value, list):
                changes[place] = change | {"added": [each for each in value if each not in items(document, *place)]}
            else:
                changes.setdefault(place, change)
        is_exact = record["digest"] == _digest(path)
        record = {**record, "changes": list(changes.values()), "digest": None}
        try:
            self._store(path, record)
            edit_document(path, edits)
        except KotaError:
            if backup:
                backup.unlink()
            self._store(path, earlier)
            raise
        self._store(path, {**record, "digest": _digest(path) if is_exact else None})
        return backup

    def undo(self, path: Path) -> bool:
        """Returns whether the file is back to the byte. If others have edited it since, their edits stay."""
        record = self.all()[path]
        original = TextFile(Path(record["backup"])).read_text() if record["backup"] else ""
        is_exact = original is not None and record["digest"] == _digest(path)
        if is_exact and not record["backup"]:
            path.resolve().unlink(missing_ok=True)
        elif is_exact:
            TextFile(path).update_text(lambda _: original or "")
        else:
            edit_document(path, _reversal(record["changes"], read_document(path)))
        self._store(path, None)
        return is_exact

    def _store(self, path: Path, record: JSON | None) -> None:
        edit_document(self._file.path, {("files", str(path)): record})


def _reversal(changes: list[JSON], document: JSON) -> Edits:
    """The edits that take the changes back, and spare what the user has written in their places since."""
    edits: dict[KeyPath, object] = {}
    for change in changes:
        place, was = tuple(change["place"]), change["was"]
        now = value_at(document, *place)
        if "added" in change:
            if isinstance(now, list):
                # An empty list of allowed servers would allow them all.
                edits[place] = [each for each in now if each not in change["added"]] or was
        elif change.get("removed"):
            if now is None:
                edits[place] = was
        elif type(was) is not bool or table(document, *place[:-1]):  # no flag goes back into a removed entry
            edits[place] = was
    return edits


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.exists() else ""


def _back_up(path: Path) -> Path | None:
    if not path.exists():
        return None
    backup = path.with_name(f"{path.name}.kota-{time.time_ns() // 1_000_000}.bak")
    try:
        with open(backup, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(path.read_bytes())
    except OSError as error:
        raise ConfigError(f"{backup}: cannot be written ({error.strerror}), so nothing was changed.") from None
    return backup
