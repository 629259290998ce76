"""Keeps a bundle's tools in step with its account, which another process may sign in to or out of."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Collection
from typing import Any

from kota_auth import CredentialStore
from kota_core import Bundle, KotaError, acting_as

from ._account import Account, SignedOut

_POLL_SECONDS = 2

log = logging.getLogger("kota.oauth")


class _State:
    """Whether one bundle's account is usable, and the client that was built once it first was."""

    def __init__(self, bundle: Bundle, account: Account, build: Callable[[], object], scopes: Collection[str]) -> None:
        self.built: list[object] = []
        self.missing: KotaError | None = None
        self.met: set[str] = set()
        """The users whose own account has been looked at."""
        self.bundle = bundle
        self._account = account
        self._build = build
        self._scopes = scopes

    def look(self) -> KotaError | None:
        try:
            self._account.check(self._scopes)
        except KotaError as missing:
            return missing
        return None

    @property
    def user(self) -> str | None:
        """Whose account the bundle uses now. Sharing either the bundle or its account's makes it the owner's."""
        return self.bundle.user and self._account.user

    def apply(self, missing: KotaError | None) -> None:
        self.missing = missing = missing or self._build_once()
        self.bundle.mark_unavailable(self.bundle.gateway.secrets.redact(str(missing)) if missing else None)

    def apply_to(self, user: str, missing: KotaError | None) -> None:
        if missing is None or isinstance(missing, SignedOut):  # a store that failed is asked again
            self.met.add(user)
        self.bundle.mark_available_to(user, not (missing or self._build_once()))

    def _build_once(self) -> KotaError | None:
        try:
            with acting_as(None):
                self.built = self.built or [self._build()]
        except KotaError as error:
            return error
        return None


class Connection:
    """A bundle and its account."""

    def __init__(self, bundle: Bundle, account: Account, build: Callable[[], object], scopes: Collection[str]) -> None:
        self.account = account
        self.state = _State(bundle, account, build, scopes)
        """For this package's own parts. What it holds may change in any release."""

    def client(self) -> Any:
        """What `build` returned, or None while the user has not signed in.

        A revoked sign-in raises, so that a reader does not take a broken account for an empty one.
        """
        if (missing := self.state.look() if self.state.user else self.state.missing) is None:
            return next(iter(self.state.built), None)
        if isinstance(missing, SignedOut) and not missing.revoked:
            return None
        raise SignedOut(str(missing), revoked=True)


class Connections:
    """One poll serves every bundle."""

    def __init__(self, bundle: Bundle) -> None:
        self.by_key: dict[str, Connection] = {}
        self._bundle = bundle

    @contextlib.asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        poll = asyncio.create_task(self._poll())
        try:
            yield
        finally:
            poll.cancel()

    async def refresh(self, connections: list[Connection]) -> None:
        found = await self._bundle.run(lambda: [each.state.look() for each in connections])
        for each, missing in zip(connections, found, strict=True):
            each.state.apply(missing)

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                await self.refresh(list(self.by_key.values()))
            except Exception:
                log.exception("The sign-ins could not be checked")


def connect(bundle: Bundle, account: Account, build: Callable[[], object], *, scopes: Collection[str] = ()) -> None:
    """Offer the bundle's tools only while `account` is signed in, with `scopes`. Call it in `kota_register`.

    `build` is called once, when that is first so. It imports and adds the tools, and returns the connection's client.
    """
    gateway, made = bundle.gateway, Connection(bundle, account, build, scopes)
    account.serves.add(bundle.key)
    connections, store = gateway.service(Connections), gateway.find_service(CredentialStore)
    with acting_as(None):  # a user's call may be enabling the bundle
        made.state.apply(made.state.look())
    connections.by_key[bundle.key] = made

    @contextlib.asynccontextmanager
    async def watched() -> AsyncIterator[None]:
        if gateway.find_service(CredentialStore) is not store:  # its plugin loaded after this one
            await connections.refresh([made])
        try:
            yield
        finally:
            if connections.by_key.get(bundle.key) is made:
                del connections.by_key[bundle.key]

    bundle.add_lifespan(watched)


def connection(bundle: Bundle) -> Connection:
    """The one that `connect` made, for the bundle's other hooks."""
    return bundle.gateway.service(Connections).by_key[bundle.key]
