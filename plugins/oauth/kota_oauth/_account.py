"""What every kind of account has: a place in the credential store, and a name for `kota auth`."""

import abc
import asyncio
import json
from collections.abc import Collection

from kota_auth import credentials
from kota_core import JSON, Bundle, ToolError
from kota_outbound import Reply, Request, Send


class SignedOut(ToolError):
    """Says what is missing and how to get it. `revoked`: the user did sign in, and the service has ended that."""

    def __init__(self, message: str, *, revoked: bool = False) -> None:
        super().__init__(message)
        self.revoked = revoked


class Account(abc.ABC):
    """A `Login` for `kota auth`, whose `authorize` is an `Auth` for an `Api`."""

    def __init__(self, bundle: Bundle, title: str) -> None:
        self.name = bundle.key
        self.title = title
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

    def _load(self) -> JSON:
        return self._parse(credentials(self._gateway).get(self._key))

    def _save(self, record: JSON | None) -> None:
        credentials(self._gateway).update(self._key, lambda _: None if record is None else json.dumps(record))

    def _parse(self, text: str | None) -> JSON:
        """A damaged record counts as none, so that signing in again mends it."""
        try:
            record = json.loads(text) if text else {}
        except ValueError:
            return {}
        if not isinstance(record, dict):
            return {}
        self._gateway.secrets.add_named({name: value for name, value in record.items() if isinstance(value, str)})
        return record
