"""Signing the owner in. Only someone who can write to the home can make a code, and a code buys one session's key.

The page keeps the key itself and sends it in a header. A cookie would also go to any other user's port on this machine,
and with requests that other sites' pages make.
"""

import contextlib
import hashlib
import json
import os
import secrets
import time
from pathlib import Path
from typing import NamedTuple

from kota_core import Connection
from kota_resident.lineage import clients_above, own_lineage

CODE_SECONDS = 300
_SESSION_SECONDS = 12 * 3600
_KEPT_AS, _MOST_KEPT = "console_visits", 20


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
    path.write_text(json.dumps([own_lineage(), bool(clients_above(os.getpid()))]))
    return code


def opener_path(folder: Path, code: str) -> Path:
    """Where the page that leads a browser to this code's link is kept until the code is used."""
    return folder / f"code-{_digest(code)}.html"


class Visit(NamedTuple):
    """A tab that a link has signed in."""

    ends: float
    lineage: list[int]
    """That of the `kota ui` which has made the link. A model's own shell must not approve its calls."""
    is_a_models: bool


class Sessions:
    def __init__(self, folder: Path, connection: Connection | None = None) -> None:
        """The connection of a `kota ui` carries the keys' digests over to the next resident."""
        self._folder = folder
        self._connection = connection
        kept = connection.kept.get(_KEPT_AS, {}) if connection else {}
        self._visits = {digest: Visit(*facts) for digest, facts in kept.items()}

    def begin(self, code: str) -> str | None:
        """A session's key, if this code is fresh. It cannot be used again."""
        path = self._folder / f"code-{_digest(code)}"
        try:
            age = time.time() - path.stat().st_mtime
            lineage, is_a_models = json.loads(path.read_text())
            path.unlink()
            opener_path(self._folder, code).unlink(missing_ok=True)
        except (OSError, ValueError, TypeError):
            return None
        if age > CODE_SECONDS:
            return None
        key = secrets.token_urlsafe(32)
        self._visits[_digest(key)] = Visit(time.time() + _SESSION_SECONDS, lineage, is_a_models)
        self._keep()
        return key

    def visit_of(self, key: str) -> Visit | None:
        visit = self._visits.get(_digest(key))
        return visit if visit and visit.ends > time.time() else None

    def end(self, key: str) -> None:
        self._visits.pop(_digest(key), None)
        self._keep()

    def _keep(self) -> None:
        if self._connection:
            last = list(self._visits.items())[-_MOST_KEPT:]
            self._connection.keep(_KEPT_AS, {digest: list(visit) for digest, visit in last})
