"""What `kota install` has changed in clients' files, kept in `installs.json` so that it can be undone."""

import hashlib
import os
import time
from pathlib import Path

from kota_clients._documents import Edits, KeyPath, edit_document, read_document, table, value_at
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
        known = self.changed_places(path)
        changes = [{"place": list(place), "was": value_at(document, *place)} for place in edits if place not in known]
        is_exact = record["digest"] == _digest(path)
        record = {**record, "changes": record["changes"] + changes, "digest": None}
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
            document = read_document(path)
            edits = {tuple(change["place"]): change["was"] for change in record["changes"]}
            # A flag is not put back into an entry that the user has removed.
            edit_document(
                path, {p: was for p, was in edits.items() if type(was) is not bool or table(document, *p[:-1])}
            )
        self._store(path, None)
        return is_exact

    def _store(self, path: Path, record: JSON | None) -> None:
        edit_document(self._file.path, {("files", str(path)): record})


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
