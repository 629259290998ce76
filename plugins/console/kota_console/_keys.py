"""Signing the owner in. Only someone who can write to the home can make a code, and a code buys one session's key.

The page keeps the key itself and sends it in a header. A cookie would also go to any other user's port on this machine,
and with requests that other sites' pages make.
"""

import contextlib
import hashlib
import secrets
import time
from pathlib import Path

from kota_resident.lineage import own_lineage

CODE_SECONDS = 300
_SESSION_SECONDS = 12 * 3600


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode("utf-8", "replace")).hexdigest()


def new_code(folder: Path) -> str:
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    for old in folder.glob("code-*"):
        with contextlib.suppress(OSError):
            if time.time() - old.stat().st_mtime > CODE_SECONDS:
                old.unlink()
    code = secrets.token_urlsafe(32)
    (path := folder / f"code-{_digest(code)}").touch(0o600)
    path.write_text(" ".join(map(str, own_lineage())))  # a model's own shell must not approve its calls
    return code


def opener_path(folder: Path, code: str) -> Path:
    """Where the page that leads a browser to this code's link is kept until the code is used."""
    return folder / f"code-{_digest(code)}.html"


class Sessions:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._ends: dict[str, float] = {}
        self._lineages: dict[str, list[int]] = {}

    def begin(self, code: str) -> str | None:
        """A session's key, if this code is fresh. It cannot be used again."""
        path = self._folder / f"code-{_digest(code)}"
        try:
            age = time.time() - path.stat().st_mtime
            lineage = [int(each) for each in path.read_text().split()]
            path.unlink()
            opener_path(self._folder, code).unlink(missing_ok=True)
        except OSError:
            return None
        if age > CODE_SECONDS:
            return None
        self._ends[_digest(key := secrets.token_urlsafe(32))] = time.time() + _SESSION_SECONDS
        self._lineages[_digest(key)] = lineage
        return key

    def lineage_of(self, key: str) -> list[int]:
        return self._lineages[_digest(key)]

    def is_open(self, key: str) -> bool:
        return self._ends.get(_digest(key), 0) > time.time()

    def end(self, key: str) -> None:
        self._ends.pop(_digest(key), None)
