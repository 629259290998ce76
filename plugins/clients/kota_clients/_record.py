"""What `kota setup` and `kota install` have changed, kept in `installs.json` so that it can be undone."""

import contextlib
import time
from pathlib import Path
from typing import Any

from kota_clients._adopted import text_with_keys, with_keys
from kota_clients._backups import back_up, digest
from kota_clients._documents import Edits, KeyPath, edit_document, items, read_document, table, unless_edited, value_at
from kota_clients._entries import own_keys
from kota_clients._reversal import reversal
from kota_core import JSON, ConfigError, Gateway, JsonFile, KotaError, TextFile
from kota_toolbox import names_kota

INSTALLS, SETUPS = "files", "setups"
OWN = "kota"
"""In place of a client, for KOTA's own files."""


class Records:
    """For each file: its `client`, its first `backup`, the `digest` that it was left with, and the `changes`.

    `since` says when it was first changed; 0.1.0 did not write that. Nor did 0.2.0 write `at` in a change, by which
    the history tells that nobody was asked about `audit.arguments`.
    """

    def __init__(self, gateway: Gateway, ledger: str) -> None:
        self._gateway = gateway
        self._file, self._ledger = JsonFile(gateway.home / "installs.json"), ledger

    def all(self) -> dict[Path, JSON]:
        return {Path(path): record for path, record in table(self._file.read(), self._ledger).items()}

    def changed_places(self, path: Path) -> list[KeyPath]:
        return [tuple(change["place"]) for change in self.all().get(path, {}).get("changes", ())]

    def has_entries(self, path: Path, sections: tuple[KeyPath, ...]) -> bool:
        """Whether servers were changed in the file, and not only rules."""
        return any(place[0] in (*(each[0] for each in sections), "projects") for place in self.changed_places(path))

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

    def edit(self, path: Path, client: str, edits: Edits, seen: JSON) -> Path | None:
        """Back a file up, note what its keys hold, and edit it, unless they differ from `seen`. Returns the backup."""
        earlier, checked = self.all().get(path), unless_edited(path, seen, edits)
        checked(read_document(path))
        backup = None if earlier and client == OWN else back_up(path)
        first: JSON = {"client": client, "backup": backup and str(backup), "since": time.time()}
        record: JSON = earlier or first | {"digest": digest(backup), "changes": []}
        changes = {tuple(change["place"]): change for change in record["changes"]}
        for place, value in edits.items():
            changes[place] = self._change(place, value_at(seen, *place), value, changes.get(place))
        expected, is_exact = record["digest"], False
        record = {**record, "changes": list(changes.values()), "digest": None}

        def edits_for(now: JSON) -> Edits:
            nonlocal is_exact
            is_exact = digest(path) == expected
            return checked(now)

        try:
            self._store(path, record)
            written = edit_document(path, edits_for)
        except KotaError:
            if backup:
                backup.unlink()
            self._store(path, earlier)
            raise
        # The backup may stand for the whole file only if the client has saved nothing, before the edit or after it.
        with contextlib.suppress(KotaError):
            if is_exact and (left_with := digest(path)) and read_document(path) == written:
                self._store(path, {**record, "digest": left_with})
        return backup

    def is_untouched(self, path: Path) -> bool:
        """Whether nobody else has edited the file."""
        return bool(self.all()[path]["digest"] == digest(path))

    def disown(self, path: Path) -> None:
        """From now on the file counts as edited by others."""
        self._store(path, self.all()[path] | {"digest": None})

    def refuse_if_built_on(self, path: Path) -> None:
        """Undoing the earlier of two commands first would lose the entries that the later one replaced."""
        other = SETUPS if self._ledger == INSTALLS else INSTALLS
        later, record = table(self._file.read(), other, str(path)), self.all()[path]
        if record["client"] != OWN and later.get("since", 0) > record.get("since", 0):
            command = f"install {record['client']}" if other == INSTALLS else f"setup --client {record['client']}"
            raise KotaError(f"{path} was changed again afterwards. Run `kota {command} --undo` first.")

    def undo(self, path: Path) -> bool:
        """Returns whether the file is back to the byte. If others have edited it since, their edits stay."""
        record = self.all()[path]
        if record["client"] != OWN and (text := TextFile(path).read_text()) is not None and not text.strip():
            raise ConfigError(f"{path}: is empty, as if cut short. Put its backup in its place, or delete it.")
        if not (is_exact := self.is_untouched(path) and self._put_back(path, record)):
            changes = with_keys(self._gateway, record["changes"])
            edit_document(path, lambda document: reversal(changes, document))
        self.forget(path)
        return is_exact

    def _put_back(self, path: Path, record: JSON) -> bool:
        """False if the backup has gone, or the file is no longer as it was left."""
        is_exact = False

        def restore(text: str) -> str:
            nonlocal is_exact
            is_exact = digest(path) == record["digest"]
            return original if is_exact and original is not None and record["backup"] else text

        original = self._backed_up(Path(record["backup"])) if record["backup"] else ""
        if original is not None:
            TextFile(path).update_text(restore)
        if is_exact and not record["backup"]:
            path.resolve().unlink(missing_ok=True)
        return is_exact

    def _backed_up(self, backup: Path) -> str | None:
        try:
            text = TextFile(backup).read_text()
        except ConfigError:
            return None
        return text and text_with_keys(self._gateway, text)

    def reversal(self, path: Path) -> Edits:
        return reversal(with_keys(self._gateway, self.all().get(path, {}).get("changes", [])), read_document(path))

    def forget(self, path: Path) -> None:
        self._store(path, None)

    def _change(self, place: KeyPath, present: Any, value: Any, earlier: JSON | None) -> JSON:
        change = {"place": list(place), "was": present}
        if self._ledger == SETUPS and not isinstance(value, list):
            is_ours = earlier and (present == earlier["wrote"] or names_kota(place[-1], own_keys(table(present))))
            return (earlier if earlier and is_ours else change) | {"wrote": value, "at": time.time()}
        if value is None:  # an entry that is removed a second time comes back as the user last wrote it
            return change | {"removed": True}
        if isinstance(value, list):
            added = [each for each in value if each not in items(present)]
            return (earlier or change) | {"added": items(earlier, "added") + added}
        return earlier or change

    def _store(self, path: Path, record: JSON | None) -> None:
        edit_document(self._file.path, {(self._ledger, str(path)): record})
