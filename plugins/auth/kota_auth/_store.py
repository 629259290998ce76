"""Where credentials are kept."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol
from urllib.parse import quote

from kota_core import Gateway, TextFile

# A change may spend a refresh token, so there must be room for its successor beforehand.
_RESERVED_BYTES = 32 << 10


class CredentialStore(Protocol):
    """Secret texts by key. A plugin may provide one as a service, to keep them elsewhere. The methods block."""

    def get(self, key: str) -> str | None:
        """The latest value."""

    def update(self, key: str, change: Callable[[str | None], str | None]) -> str | None:
        """Store and return `change(value)`; None deletes it.

        No other process changes this key meanwhile, so `change` may spend a refresh token.
        If it raises, the value stays.
        """


class _Files:
    """A file for each key, in a folder that only its owner can enter."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, key: str) -> str | None:
        return self._file(key).read_text() or None

    def update(self, key: str, change: Callable[[str | None], str | None]) -> str | None:
        stored: list[str | None] = []

        def rewrite(text: str) -> str:
            stored.append(change(text or None))
            return stored[0] or ""

        self._file(key).update_text(rewrite, reserve=_RESERVED_BYTES)
        return stored[0]

    def _file(self, key: str) -> TextFile:
        # A damaged file reads as a damaged record, which signing in or out replaces.
        return TextFile(self._folder / f"{quote(key, safe='')}.secret", errors="replace")


def credentials(gateway: Gateway) -> CredentialStore:
    """The gateway's store: by default the folder `credentials` in the home. Ask for it when you need it."""
    return gateway.find_service(CredentialStore) or _Files(gateway.home / "credentials")
