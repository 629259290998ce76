"""The users' own credentials, and the accounts that they connect in a browser."""

import abc
import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol

from kota_core import Gateway, KotaError

if TYPE_CHECKING:
    from kota_auth._store import CredentialStore


class UserCredentials(Protocol):
    """A service that keeps each user's credentials apart. Get it with `user_credentials`."""

    def of(self, user: str) -> "CredentialStore":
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


class UserAccount(abc.ABC):
    """Something that each user connects for themselves. The methods work for `current_user()`."""

    name: str
    title: str
    sources: Mapping[str, str]
    """The servers and bundles that it serves, each with what its tools' names begin with."""

    @abc.abstractmethod
    async def is_connected(self) -> bool:
        """Without asking any server."""

    @abc.abstractmethod
    async def disconnect(self) -> None:
        """Forget the credentials."""


class KeyForm(UserAccount):
    """One that takes keys."""

    fields: tuple[str, ...]
    where: str = ""
    """Where a key is made."""

    @abc.abstractmethod
    async def save(self, values: Mapping[str, str]) -> None:
        """Keep a value for each of `fields`."""


class BrowserSignIn(UserAccount):
    """One that takes a sign-in. `session` is a secret of the browser, which only that one can finish with."""

    @abc.abstractmethod
    async def begin(self, redirect_uri: str, session: str) -> str:
        """The address to send the browser to."""

    @abc.abstractmethod
    async def finish(self, redirect_uri: str, query: str, session: str) -> None:
        """Take the query with which the browser has come back. Another replica may have begun it."""
