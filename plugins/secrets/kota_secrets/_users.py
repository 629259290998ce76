"""Each user's credentials, encrypted, and how every gateway learns that one has changed."""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from kota_auth import CredentialStore
from kota_core import Bundle, KotaError, user_digest
from kota_secrets._cipher import KEY, Cipher
from kota_secrets._sign_ins import SignIns
from kota_secrets._users_table import UsersTable

log = logging.getLogger("kota")

_NAME = "kota/user"
_POLL_SECONDS = 0.2
_NOTICE_SECONDS = 2 * _POLL_SECONDS


class _OneUser:
    def __init__(self, everyone: CredentialStore, user: str) -> None:
        self._everyone = everyone
        self._prefix = f"{user_digest(user)}/"

    def get(self, key: str) -> str | None:
        return self._everyone.get(self._prefix + key)

    def update(self, key: str, change: Callable[[str | None], str | None]) -> str | None:
        return self._everyone.update(self._prefix + key, change)


class Users:
    """Implements `UserCredentials`. All but `next_change` and `following` block."""

    def __init__(self, bundle: Bundle, table: UsersTable, sign_ins: SignIns, cipher: Cipher) -> None:
        self._bundle = bundle
        self._table = table
        self._encrypted = sign_ins.around(table)
        self._cipher = cipher
        self._heard: int | None = None
        """The last change that was acted on. None until a user's credentials are read, and nothing is polled."""
        self._beginning = threading.Lock()
        self._waiting: dict[asyncio.Future[None], str] = {}

    def of(self, user: str) -> CredentialStore:
        return _OneUser(self, user)

    def get(self, key: str) -> str | None:
        with self._beginning:
            if self._heard is None:
                self._heard = max((row["number"] for row in self._table.changes_after(0)), default=0)
                self._write_bookmark()
        return self._encrypted.get(key)

    def update(self, key: str, change: Callable[[str | None], str | None]) -> str | None:
        self.require_key()
        return self._encrypted.update(key, change)

    def require_key(self) -> None:
        if not self._cipher.has_key:
            raise KotaError(
                f"Users' credentials are kept only encrypted, and {KEY} is not set. "
                "The gateway's operator must set it to a long passphrase, wherever KOTA starts."
            )

    def names(self) -> list[str]:
        """Of the users who have ever connected something. They are encrypted too, so without the key there are none."""
        keys = self._table.keys() if self._cipher.has_key else []
        return [name for key in keys if key.partition("/")[2] == _NAME and (name := self._encrypted.get(key))]

    def keys_of(self, user: str, prefix: str) -> list[str]:
        whole = f"{user_digest(user)}/{prefix}"
        return [key.removeprefix(whole) for key in self._table.keys(whole)]

    def announce(self, user: str, subject: str, *, wait: bool = True) -> None:
        if subject and self.of(user).get(_NAME) is None:
            self.of(user).update(_NAME, lambda _: user)
        self._table.note_change(user_digest(user), subject)
        if wait:
            time.sleep(_NOTICE_SECONDS)

    def forget(self, user: str) -> None:
        if self._table.is_used():
            self._table.remove_all(f"{user_digest(user)}/")
            self.announce(user, "")

    def next_change(self, user: str) -> asyncio.Future[None]:
        change: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting[change] = user_digest(user)
        change.add_done_callback(self._waiting.pop)
        return change

    @contextlib.asynccontextmanager
    async def following(self) -> AsyncIterator[None]:
        polling = asyncio.create_task(self._poll()) if self._bundle.gateway.process.address != "stdio" else None
        try:
            yield
        finally:
            if polling:
                polling.cancel()

    @property
    def _bookmark(self) -> Path:
        """Lets a replica that was down catch up, so that it keeps no files of a user who was erased meanwhile."""
        return self._bundle.gateway.cache_dir / "users-heard"

    def _write_bookmark(self) -> None:
        if (
            self._bundle.gateway.process.address is None
        ):  # a command acts on no change, and must not skip any for the gateway
            return
        with contextlib.suppress(OSError):
            self._bookmark.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._bookmark.write_text(str(self._heard))

    async def _poll(self) -> None:
        if self._bundle.gateway.process.address:
            await self._resume()
        await self._keep_polling()

    async def _resume(self) -> None:
        with contextlib.suppress(OSError, ValueError, KotaError):
            marked = int(self._bookmark.read_text())
            # The database may be another one by now, whose numbers are lower.
            self._heard = marked if await self._bundle.run(self._table.changes_after, marked - 1) else 0

    async def _keep_polling(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                changes = [] if self._heard is None else await self._bundle.run(self._table.changes_after, self._heard)
            except KotaError as error:
                self._bundle.gateway.warn(f"Changes of users' credentials cannot be read, and hold later. {error}")
                continue
            for change in changes:
                await self._pass_on(change["digest"], change["subject"])
                self._heard = change["number"]
            if changes:
                self._write_bookmark()
            digests = {change["digest"] for change in changes}
            for waiter in [each for each, digest in self._waiting.items() if digest in digests and not each.done()]:
                waiter.set_result(None)

    async def _pass_on(self, digest: str, subject: str) -> None:
        for listener in self._bundle.gateway.collect("kota_account_changes"):
            try:
                await listener(digest, subject)
            except Exception:
                log.exception("A plugin failed to follow a change of %s", subject or "users")
