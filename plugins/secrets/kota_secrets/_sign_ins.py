"""Encrypting what plugins keep in the credential store. The methods block."""

import contextlib
import itertools
from collections.abc import AsyncIterator, Callable, Iterator

from kota_auth import ENCRYPTED, CredentialStore, ListedStore
from kota_core import Bundle, KotaError, acting_as
from kota_secrets._cipher import Cipher, Unreadable
from kota_secrets._stamp import Stamp
from kota_secrets._table import EncryptedTable
from kota_secrets._users_table import UsersTable


def _is_plain(stored: str | None) -> bool:
    return bool(stored and not stored.startswith(ENCRYPTED))


class _Encrypted:
    def __init__(self, store: CredentialStore, cipher: Cipher, check_key: Callable[[], None], stamp: Stamp) -> None:
        self._store = store
        self._cipher = cipher
        self._check_key = check_key
        self._stamp = stamp

    def get(self, key: str) -> str | None:
        return self._opened(key, self._store.get(key))

    def update(self, key: str, change: Callable[[str | None], str | None]) -> str | None:
        # Before `change` may spend a refresh token that could then not be replaced.
        if self._cipher.has_key or any(self._is_encrypted(each) for each in getattr(self._store, "keys", list)()):
            self._check_key()

        def rewrite(stored: str | None) -> str | None:
            value = change(self._opened(key, stored))
            return self._cipher.encrypt(f"sign-in/{key}", value) if value and self._cipher.has_key else value

        stored = self._store.update(key, rewrite)
        self._stamp.renew()
        return self._opened(key, stored)

    def _is_encrypted(self, key: str) -> bool:
        with contextlib.suppress(KotaError):  # a record that cannot be read concerns only its own account
            return (self._store.get(key) or "").startswith(ENCRYPTED)
        return False

    def _opened(self, key: str, stored: str | None) -> str | None:
        return self._cipher.decrypt(f"sign-in/{key}", stored) if stored and not _is_plain(stored) else stored


class SignIns:
    def __init__(self, bundle: Bundle, cipher: Cipher, users: UsersTable, table: EncryptedTable) -> None:
        self.has_key = cipher.has_key
        self._table = table
        self._bundle = bundle
        self._users = users
        self._cipher = cipher

    def around(self, store: CredentialStore) -> CredentialStore:
        return _Encrypted(store, self._cipher, self.check_key, Stamp(self._bundle.gateway.home))

    def check_key(self) -> None:
        """Before each write to any of the stores, or a mistyped key would split them in two."""
        sign_ins = ((f"sign-in/{key}", stored) for _, key, stored in self._records() if not _is_plain(stored))
        with acting_as(None):
            self._cipher.check_key(itertools.chain(self._table.labelled(), sign_ins))

    def opened(self) -> Iterator[tuple[str, str, bool]]:
        """The key and text of each record, and whether it is a user's."""
        for store, key, stored in self._records():
            text = stored if _is_plain(stored) else self._cipher.decrypt(f"sign-in/{key}", stored)
            yield key, text, store is self._users

    @contextlib.asynccontextmanager
    async def encrypted_at_start(self) -> AsyncIterator[None]:
        try:
            await self._bundle.run(self.encrypt_plain)
        except KotaError as error:
            self._bundle.gateway.warn(f"Sign-ins from before the key was set could not be encrypted. {error}")
        yield

    def encrypt_plain(self) -> None:
        """Encrypt those that were stored before there was a key."""
        records = list(self._records(with_users=False)) if self._cipher.has_key else []
        for store, key in [(store, key) for store, key, stored in records if _is_plain(stored)]:
            self.around(store).update(key, lambda value: value)

    def unreadable(self) -> list[tuple[ListedStore, str]]:
        found = []
        for store, key, _ in self._records():
            try:
                self.around(store).get(key)
            except Unreadable:
                found.append((store, key))
        return found

    def encrypt_anew(self) -> int:
        """Returns how many there are. If it is cut short, running it again finishes the work."""
        self._cipher.require_key()
        records = list(self._records())
        for store, key, _ in records:
            self.around(store).update(key, lambda value: value)
        return len(records)

    def _records(self, *, with_users: bool = True) -> Iterator[tuple[ListedStore, str, str]]:
        for store in self._bundle.gateway.collect("kota_credential_stores"):
            yield from ((store, key, stored) for key in store.keys() if (stored := store.get(key)))  # noqa: SIM118
        if with_users:
            yield from ((self._users, key, stored) for key, stored in self._users.stored().items())
