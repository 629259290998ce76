"""What `kota setup` and `kota install` have changed, kept in `installs.json` so that it can be undone."""

import hashlib
import os
import time
from pathlib import Path
from typing import Any

from kota_clients._adopted import with_keys
from kota_clients._documents import Edits, KeyPath, edit_document, items, read_document, table, value_at
from kota_clients._entries import own_keys
from kota_core import JSON, ConfigError, Gateway, JsonFile, KotaError, TextFile
from kota_toolbox import names_kota

INSTALLS, SETUPS = "files", "setups"
OWN = "kota"
"""In place of a client, for KOTA's own files."""


class Records:
    """For each file: its `client`, its first `backup`, the `digest` that it was left with, and the `changes`.

    `since` says when it was first changed; 0.1.0 did not write that.
    """

    def __init__(self, gateway: Gateway, ledger: str) -> None:
        self._gateway = gateway
        self._file, self._ledger = JsonFile(gateway.home / "installs.json"), ledger

    def all(self) -> dict[Path, JSON]:
        return {Path(path): record for path, record in table(self._file.read(), self._ledger).items()}

    def changed_places(self, path: Path) -> list[KeyPath]:
        return [tuple(change["place"]) for change in self.all().get(path, {}).get("changes", ())]

    def servers_in_use(self) -> list[tuple[str, str]]:
        """Each client and server for which an entry `kota stdio --server NAME` was written, and not taken out since."""
        installs, used = table(self._file.read(), INSTALLS), []
        for path, record in self.all().items():
            taken_out = [change["place"] for change in items(installs, str(path), "changes")]
            for change in record["changes"]:
                words = items(own_keys(table(change, "wrote")), "args")
                if "--server" in words and not any(change["place"] in (each, each[:-1]) for each in taken_out):
                    used.append((record["client"], words[words.index("--server") + 1]))
        return used

    def edit(self, path: Path, client: str, edits: Edits) -> Path | None:
        """Back a file up, note what its keys hold, and edit it. Returns the backup."""
        document, earlier = read_document(path), self.all().get(path)
        backup = None if earlier and client == OWN else _back_up(path)
        first: JSON = {
            "client": client,
            "backup": backup and str(backup),
            "since": time.time(),
            "digest": _digest(path),
        }
        record: JSON = earlier or first | {"changes": []}
        changes = {tuple(change["place"]): change for change in record["changes"]}
        for place, value in edits.items():
            changes[place] = self._change(place, value_at(document, *place), value, changes.get(place))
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

    def is_untouched(self, path: Path) -> bool:
        """Whether nobody else has edited the file."""
        return bool(self.all()[path]["digest"] == _digest(path))

    def refuse_if_built_on(self, path: Path) -> None:
        """Undoing the earlier of two commands first would lose the entries that the later one replaced."""
        other = SETUPS if self._ledger == INSTALLS else INSTALLS
        later, record = table(self._file.read(), other, str(path)), self.all()[path]
        if later.get("since", 0) > record.get("since", 0):
            command = f"install {record['client']}" if other == INSTALLS else f"setup --client {record['client']}"
            raise KotaError(f"{path} was changed again afterwards. Run `kota {command} --undo` first.")

    def undo(self, path: Path) -> bool:
        """Returns whether the file is back to the byte. If others have edited it since, their edits stay."""
        record = self.all()[path]
        original = TextFile(Path(record["backup"])).read_text() if record["backup"] else ""
        is_exact = original is not None and self.is_untouched(path)
        if is_exact and not record["backup"]:
            path.resolve().unlink(missing_ok=True)
        elif is_exact:
            TextFile(path).update_text(lambda _: original or "")
        else:
            edit_document(path, self.reversal(path))
        self.forget(path)
        return is_exact

    def reversal(self, path: Path) -> Edits:
        return _reversal(with_keys(self._gateway, self.all().get(path, {}).get("changes", [])), read_document(path))

    def forget(self, path: Path) -> None:
        self._store(path, None)

    def _change(self, place: KeyPath, present: Any, value: Any, earlier: JSON | None) -> JSON:
        change = {"place": list(place), "was": present}
        if self._ledger == SETUPS and not isinstance(value, list):
            is_ours = earlier and (present == earlier["wrote"] or names_kota(place[-1], own_keys(table(present))))
            return (earlier if earlier and is_ours else change) | {"wrote": value}
        if value is None:  # an entry that is removed a second time comes back as the user last wrote it
            return change | {"removed": True}
        if isinstance(value, list):
            added = [each for each in value if each not in items(present)]
            return (earlier or change) | {"added": items(earlier, "added") + added}
        return earlier or change

    def _store(self, path: Path, record: JSON | None) -> None:
        edit_document(self._file.path, {(self._ledger, str(path)): record})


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
        elif "wrote" in change:
            edits[place] = _entry_as_before(place[-1], was, change["wrote"], now)
        elif change.get("removed"):
            if now is None:
                edits[place] = was
        elif type(was) is not bool or table(document, *place[:-1]):  # no flag goes back into a removed entry
            edits[place] = was
    return edits


def _entry_as_before(name: str, was: Any, wrote: Any, now: Any) -> Any:
    if now == wrote:
        return was
    if not isinstance(now, dict) or not names_kota(name, own_keys(now)):
        return now
    return was and _with_later_edits(was, wrote, now | {key: wrote.get(key) for key in ("command", "args")})


def _with_later_edits(was: Any, wrote: Any, now: Any) -> Any:
    if now == wrote:
        return was
    if not isinstance(now, dict):
        return now
    was, wrote = table(was), table(wrote)
    merged = {key: _with_later_edits(was.get(key), wrote.get(key), now.get(key)) for key in was | now}
    return {key: value for key, value in merged.items() if value is not None}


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
