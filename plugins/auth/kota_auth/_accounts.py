"""The accounts that users connect in a browser."""

import abc
from collections.abc import Mapping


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
