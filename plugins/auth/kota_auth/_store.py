"""Where credentials are kept."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Protocol
from urllib.parse import quote, unquote

from kota_core import Gateway, KotaError, TextFile

# A change may spend a refresh token, so there must be room for its successor beforehand.
_RESERVED_BYTES = 32 << 10
ENCRYPTED = "kota-encrypted:"


class CredentialStore(Protocol):
    """Secret texts by key. A plugin may provide one as a service, to keep them elsewhere. The methods block."""

    def get(self, key: str) -> str | None:
        """The latest value."""

    def update(self, key: str, change: Callable[[str | None], str | None]) -> str | None:
        """Store and return `change(value)`; None deletes it.

        No other process changes this key meanwhile, so `change` may spend a refresh token.
        If it raises, the value stays.
        """


class ListedStore(CredentialStore, Protocol):
    """A store whose values can be encrypted all at once. Return it from `kota_credential_stores`."""

    def keys(self) -> list[str]:
        """Those that may have a value."""


class Encryption(Protocol):
    """A service that stands between plugins and the store."""

    def around(self, store: CredentialStore) -> CredentialStore:
        """The store as plugins should see it. An encrypted value in `store` begins with `ENCRYPTED`."""


class UserCredentials(Protocol):
    """A service that keeps each user's credentials apart. Get it with `user_credentials`."""

    def of(self, user: str) -> CredentialStore:
        """That user's store."""

    def announce(self, user: str, subject: str) -> None:
        """Tell every gateway that the user has connected or disconnected something, such as `server/NAME`.

        It blocks until they have had time to notice. They call what `kota_account_changes` returns.
        """

    def next_change(self, user: str) -> asyncio.Future[None]:
        """Done once this gateway has acted on the next announcement for this user. Cancel it to stop waiting."""


def user_credentials(gateway: Gateway) -> UserCredentials:
    if (service := gateway.find_service(UserCredentials)) is None:
        raise KotaError("No enabled plugin keeps users' own credentials. Run `kota plugins add secrets`.")
    return service


class Files:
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

    def keys(self) -> list[str]:
        return [unquote(path.stem) for path in self._folder.glob("*.secret")]

    def _file(self, key: str) -> TextFile:
        # A damaged file reads as a damaged record, which signing in or out replaces.
        return TextFile(self._folder / f"{quote(key, safe='')}.secret", errors="replace")


class _WithoutEncryption:
    """Where encryption is wanted and its plugin is missing, nothing may be misread, or written as plain text."""

    def __init__(self, store: CredentialStore, *, is_wanted: bool) -> None:
        self._store = store
        self._is_wanted = is_wanted

    def get(self, key: str) -> str | None:
        return self._checked(self._store.get(key), is_wanted=False)

    def update(self, key: str, change: Callable[[str | None], str | None]) -> str | None:
        return self._store.update(key, lambda value: change(self._checked(value, is_wanted=self._is_wanted)))

    def _checked(self, value: str | None, *, is_wanted: bool) -> str | None:
        if is_wanted or (value or "").startswith(ENCRYPTED):
            raise KotaError("Sign-ins are encrypted here, and no plugin for that runs. Run `kota plugins add secrets`.")
        return value


def credentials(gateway: Gateway) -> CredentialStore:
    """The gateway's store: by default the folder `credentials` in the home. Ask for it when you need it.

    While it works for a user, it is that user's, but for keys like `KEY/…` and `service/KEY` of a shared bundle.
    """
    return _ByUser(gateway)


class _ByUser:
    """It looks at each use, since a plugin may keep the store that it was given at its start."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    def get(self, key: str) -> str | None:
        return self._store_for(key).get(key)

    def update(self, key: str, change: Callable[[str | None], str | None]) -> str | None:
        return self._store_for(key).update(key, change)

    def _store_for(self, key: str) -> CredentialStore:
        bundle = key.removeprefix("service/").partition("/")[0]
        return credentials_of(self._gateway, self._gateway.user_of(bundle))


def credentials_of(gateway: Gateway, user: str | None) -> CredentialStore:
    """The store of this user, or the owner's for None, whoever the running code works for."""
    if user is not None:
        return user_credentials(gateway).of(user)
    store = gateway.find_service(CredentialStore) or Files(gateway.home / "credentials")
    if encryption := gateway.find_service(Encryption):
        return encryption.around(store)
    return _WithoutEncryption(store, is_wanted=bool(gateway.environ.get("KOTA_SECRET_KEY")))
