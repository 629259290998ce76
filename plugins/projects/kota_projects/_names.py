"""What bundles call each project. Many folders are named `api`, so the home keeps which of them has that name."""

import contextlib
import hashlib
import json
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

_LONGEST = 100
_OF_NO_PROJECT = "default"


class Names:
    """A file for each name, made in one step and never given to another project."""

    def __init__(self, home: Path) -> None:
        self._folder = home / "project-names"

    def of(self, folder: Path) -> str:
        """Its folder's name, if it was the first with that. Otherwise one with its parent's before it, or a digest."""
        usual = [each for each in _usual_names(folder) if _folded(each) != _OF_NO_PROJECT]
        last = f"{_plain(folder.name)[: _LONGEST - 9]}-{_digest(os.path.normcase(folder))[:8]}"
        held = next((name for name in (*usual, last) if self._holds(folder, name)), None)
        return held or next((name for name in (*usual, last) if self.claim(folder, name)), last)

    def claim(self, folder: Path, name: str) -> bool:
        """False if another project has it, or the home cannot be written."""
        if not (path := self._path(name)).exists():
            self._write(path, folder, replaces=False)
        return self._holds(folder, name)

    def _holds(self, folder: Path, name: str) -> bool:
        try:
            holder = json.loads((path := self._path(name)).read_bytes())
            is_there, is_same = Path(holder["folder"]) == folder, holder["number"] == _number_of(folder)
            has_moved = is_same and bool(holder["number"]) and not os.path.exists(holder["folder"])
        except (OSError, ValueError, KeyError, TypeError):
            return False
        if has_moved or (is_there and not is_same):  # the second is a new clone in the old place
            self._write(path, folder, replaces=True)
        return is_there or has_moved

    def _path(self, name: str) -> Path:
        return self._folder / f"{_digest(_folded(name))[:24]}.json"

    def _write(self, path: Path, folder: Path, *, replaces: bool) -> None:
        draft = path.with_suffix(f".{os.urandom(4).hex()}.tmp")
        with contextlib.suppress(OSError):  # the caller reads what has come of it
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                draft.write_bytes(json.dumps({"folder": str(folder), "number": _number_of(folder)}).encode())
                draft.replace(path) if replaces else os.link(draft, path)
            finally:
                draft.unlink()


def _number_of(folder: Path) -> int:
    """It stays with a folder that is moved. 0 for one that only a worktree has yet."""
    return folder.stat().st_ino if os.path.exists(folder) else 0


def _usual_names(folder: Path) -> Iterator[str]:
    yield _plain(folder.name)
    yield _plain(f"{folder.parent.name}-{folder.name}")


def _plain(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name)[:_LONGEST] or "project"


def _folded(name: str) -> str:
    """As bundles compare them."""
    return unicodedata.normalize("NFKC", name).casefold()


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()
