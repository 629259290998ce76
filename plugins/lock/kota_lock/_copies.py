"""The installed copies in the home, and which of them each lock uses."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from kota_core import JSON, JsonFile, KotaError, decode_json
from kota_lock._lockfile import Locked


class Copies:
    """A copy is built under a name of its own, and counts only once a small file points to it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._history = JsonFile(self.folder / "history.json")

    def find(self, locked: Locked, *, confined: bool) -> Path | None:
        # One whose scripts have run suits a confined server too, so confining it needs no new install.
        for stem in (stem_of(locked, confined=each) for each in {False, confined}):
            with contextlib.suppress(OSError):
                if (name := (self.folder / f"{stem}.ready").read_text()) and (self.folder / name).is_dir():
                    return self.folder / name
        return None

    @contextlib.contextmanager
    def building(self, locked: Locked, *, confined: bool) -> Iterator[Path]:
        stem = stem_of(locked, confined=confined)
        copy = self.folder / f"{stem}-{os.urandom(3).hex()}"
        try:
            copy.mkdir(parents=True)
            yield copy
            (draft := copy / "ready").write_text(copy.name)
            draft.replace(self.folder / f"{stem}.ready")
        except BaseException as error:
            shutil.rmtree(copy, ignore_errors=True)
            if isinstance(error, OSError):
                raise KotaError(f"{self.folder}: cannot be written ({error.strerror}). Check the disk.") from None
            raise

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        folder = self.folder / f"scratch-{os.urandom(4).hex()}"
        try:
            folder.mkdir(parents=True)
            yield folder
        except OSError as error:
            raise KotaError(f"{self.folder}: cannot be written ({error.strerror}). Check the disk.") from None
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def history(self) -> JSON:
        """By a lock's path and a server's key: what is `current` here, and what was `previous`, with its `pins`."""
        with contextlib.suppress(ValueError):  # quicker, and the file has no comments unless someone has edited it
            return dict(decode_json((self._history.read_text() or "{}").encode()))
        return self._history.read()

    def note(self, lock: Path, key: str, current: Locked, previous: Locked | None, pins: list[JSON]) -> None:
        """Without `previous`, that is whatever was current."""

        def change(history: JSON) -> None:
            own = history.setdefault(str(lock), {}).setdefault(key, {})
            before = previous or (Locked(**own["current"]) if "current" in own else None)
            if before and before.identity != current.identity:
                own |= {"previous": before.as_json(), "pins": pins}
            own["current"] = current.as_json()

        self._history.update(change)

    def keep_only(self, history: JSON, wanted: list[Locked]) -> list[JSON]:
        """Remove every other copy, and what a killed install has left. Gives the `name` and `bytes` of each."""

        def replace(stored: JSON) -> None:
            stored.clear()
            stored.update(history)

        kept = {self.find(each, confined=confined) for each in wanted for confined in (False, True)}
        removed = []
        for pointer in self.folder.glob("*.ready"):  # first, so that half a copy is never started
            if self.folder / pointer.read_text() not in kept:
                pointer.unlink()
        for copy in sorted(each for each in self.folder.iterdir() if each.is_dir() and each not in kept):
            files = (os.path.join(folder, name) for folder, _, names in os.walk(copy) for name in names)
            removed.append({"name": copy.name, "bytes": sum(os.lstat(each).st_size for each in files)})
            shutil.rmtree(copy, ignore_errors=True)
        self._history.update(replace)  # last, since a full disk has room only now
        return removed


def stem_of(locked: Locked, *, confined: bool) -> str:
    name = re.sub(r"[^A-Za-z0-9.]+", "-", f"{locked.package.rpartition('/')[2]}-{locked.version}")[:60]
    return f"{name}-{locked.identity}{'-inert' * confined}"


def programs_in(copy: Path, kind: str) -> Path:
    return copy / ("node_modules/.bin" if kind == "npm" else "env/Scripts" if os.name == "nt" else "env/bin")


def program_in(copy: Path, locked: Locked) -> str | None:
    """None for one that is none of the copy's, such as `node`."""
    endings = (".exe", ".cmd") if os.name == "nt" else ("",)
    paths = (programs_in(copy, locked.kind) / f"{locked.program}{ending}" for ending in endings)
    return next((str(each) for each in paths if each.exists()), None)
