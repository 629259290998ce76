"""Texts encrypted with AES-GCM, under a key that scrypt derives from the passphrase."""

import base64
import contextlib
import os
import threading
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from kota_auth import ENCRYPTED
from kota_core import KotaError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

KEY, OLD_KEY = "KOTA_SECRET_KEY", "KOTA_SECRET_KEY_OLD"
_PREFIX = f"{ENCRYPTED}1:"
_SALT_BYTES, _NONCE_BYTES = 16, 12
_SHORTEST_KEY = 16


class Unreadable(KotaError):
    """No key at hand opens it."""


class Cipher:
    """Writes with the key, and reads with it or the old one. A text is bound to its label, so none can be swapped."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._key, self._old_key = environ.get(KEY, ""), environ.get(OLD_KEY, "")
        self.has_key = bool(self._key)
        self._derived: dict[tuple[str, bytes], AESGCM] = {}
        self._deriving = threading.Lock()
        # Deriving is slow on purpose, so new texts share the salt of one that was read.
        self._salt: bytes | None = None

    def require_key(self) -> None:
        if not self.has_key:
            raise KotaError(f"This home's data is encrypted, and {KEY} is not set. Export it where KOTA starts.")
        if len(self._key) < _SHORTEST_KEY:
            raise KotaError(f"{KEY} is shorter than {_SHORTEST_KEY} characters. Use a long, random passphrase.")

    def check_key(self, records: Iterable[tuple[str, str]]) -> None:
        """Raise unless it opens one of these labelled texts, or there are none. A slip may have left others."""
        self.require_key()
        refusal = None
        for label, stored in records:
            try:
                self.decrypt(label, stored)
                return
            except Unreadable as error:
                refusal = error
        if refusal:
            raise refusal

    def encrypt(self, label: str, text: str) -> str:
        self.require_key()
        salt = self._salt = self._salt or os.urandom(_SALT_BYTES)
        nonce = os.urandom(_NONCE_BYTES)
        sealed = self._derive(self._key, salt).encrypt(nonce, text.encode(), label.encode())
        return _PREFIX + base64.b64encode(salt + nonce + sealed).decode()

    def decrypt(self, label: str, stored: str) -> str:
        from cryptography.exceptions import InvalidTag

        self.require_key()
        for key in filter(None, (self._key, self._old_key)):
            with contextlib.suppress(InvalidTag, ValueError):
                data = base64.b64decode(stored.removeprefix(_PREFIX))
                salt, rest = data[:_SALT_BYTES], data[_SALT_BYTES:]
                text = self._derive(key, salt).decrypt(rest[:_NONCE_BYTES], rest[_NONCE_BYTES:], label.encode())
                self._salt = self._salt or (salt if key == self._key else None)
                return text.decode()
        raise Unreadable(
            f"{KEY} is not the key that this was encrypted with, or the data is damaged. Set the right key. "
            f"To change it, set the former one as {OLD_KEY}, and run `kota secret rotate`."
        )

    def _derive(self, key: str, salt: bytes) -> "AESGCM":
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM
        from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

        with self._deriving:
            if (key, salt) not in self._derived:
                self._derived[key, salt] = AESGCM(Scrypt(salt, 32, n=2**15, r=8, p=3).derive(os.fsencode(key)))
            return self._derived[key, salt]
