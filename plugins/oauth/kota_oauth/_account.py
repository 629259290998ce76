"""What every kind of account has: a place in the credential store, and a name for `kota auth`."""

import abc
import asyncio
import json
from collections.abc import Collection

from kota_auth import CredentialStore, UserAccount, credentials_of
from kota_core import JSON, Bundle, NotConnected, ToolError
from kota_outbound import Reply, Request, Send


class SignedOut(ToolError):
    """Says what is missing and how to get it. `revoked`: the user did sign in, and the service has ended that."""

    def __init__(self, message: str, *, revoked: bool = False) -> None:
        super().__init__(message)
        self.revoked = revoked


class _UserSignedOut(SignedOut, NotConnected):
    """The call path adds the link at which the user connects."""


class Account(abc.ABC):
    """A `Login` for `kota auth`, whose `authorize` is an `Auth` for an `Api`.

    Each user of the gateway has their own, unless its bundle is shared.
    """

    def __init__(self, bundle: Bundle, title: str) -> None:
        self.name = bundle.key
        self.title = title
        self.serves: set[str] = set()
        """The keys of the bundles that are connected to it."""
        self._bundle = bundle
        self._table = bundle.key
        self._gateway = bundle.gateway
        self._key = f"service/{bundle.key}"

    @abc.abstractmethod
    def check(self, scopes: Collection[str] = ()) -> None:
        """Raise `SignedOut` unless there are credentials. It blocks, and asks no server."""

    @abc.abstractmethod
    def authorize(self, request: Request, send: Send) -> Reply:
        """Send a request with the credentials."""

    @abc.abstractmethod
    async def sign_in(self, *, paste: bool) -> None:
        """Lead the user through it, writing to stderr."""

    async def sign_out(self) -> None:
        await asyncio.to_thread(self._save, None)

    async def status(self) -> str:
        try:
            await asyncio.to_thread(self.check)
        except SignedOut as missing:
            return "revoked" if missing.revoked else "signed out"
        return "signed in"

    @property
    def user(self) -> str | None:
        """Whose it is now. None means the owner's."""
        for key in tuple(self.serves):
            self._gateway.user_of(key)  # refuses a thread that one of them has started without the user
        return self._bundle.user

    def for_users(self) -> UserAccount | None:
        """How a user connects theirs in the console, if they can."""
        return None

    def _signed_out(self, problem: str, fix: str, *, revoked: bool = False) -> SignedOut:
        """`fix` is for the owner. A user is given a link."""
        if self.user is None:
            return SignedOut(f"{problem} {fix}", revoked=revoked)
        error = _UserSignedOut(problem, revoked=revoked)
        error.may_repeat = not self._load()  # otherwise the call may have got some way
        return error

    @property
    def _store(self) -> CredentialStore:
        return credentials_of(self._gateway, self.user)

    def _load(self) -> JSON:
        return self._parse(self._store.get(self._key))

    def _save(self, record: JSON | None) -> None:
        self._store.update(self._key, lambda _: None if record is None else json.dumps(record))

    def _parse(self, text: str | None) -> JSON:
        """A damaged record counts as none, so that signing in again mends it."""
        try:
            record = json.loads(text) if text else {}
        except ValueError:
            return {}
        if not isinstance(record, dict):
            return {}
        texts = {name: value for name, value in record.items() if isinstance(value, str)}
        self._gateway.secrets.add_named(texts, user=self.user)
        return record
