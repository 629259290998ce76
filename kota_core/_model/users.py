"""Which user the running code works for. It follows a request into its tasks and threads."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

_user: ContextVar[str | None] = ContextVar("user", default=None)


def current_user() -> str | None:
    """The user whose request is being answered. None for the owner, and outside any request."""
    return _user.get()


@contextlib.contextmanager
def acting_as(user: str | None) -> Iterator[None]:
    """Work with this user's data and credentials, or with the owner's for None."""
    token = _user.set(user)
    try:
        yield
    finally:
        _user.reset(token)
