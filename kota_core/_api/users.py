"""Which user the running code works for. It follows a request into its tasks and threads."""

import contextlib
import hashlib
import time
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

from kota_core._base.errors import KotaError

_LONGEST_NAME = 255  # what OpenID Connect allows a subject
_UNKNOWN = object()

_user: ContextVar[str | None] = ContextVar("user")
_since: ContextVar[float] = ContextVar("since")


def check_user_name(name: str) -> str:
    """The name, or a `KotaError`. It may hold any printable character, so hash it before it names a file or a table."""
    if not (0 < len(name) <= _LONGEST_NAME and name.isprintable() and name == name.strip()):
        raise KotaError(f"A user's name has 1 to {_LONGEST_NAME} printable characters, and no space at either end.")
    return name


def user_digest(user: str) -> str:
    """Stands for a user where their name must not, or could not: in a file's name, or after they are erased."""
    return hashlib.sha256(user.encode("utf-8", "surrogatepass")).hexdigest()[:32]


def user_folder(base: Path, user: str | None) -> Path:
    """A user's part of `gateway.cache_dir` or `gateway.log_dir`. The owner's is the folder itself."""
    return base if user is None else base / "users" / user_digest(user)


def current_user() -> str | None:
    """The user whose request is being answered. None for the owner, and outside any request."""
    return _user.get(None)


def acting_since() -> float:
    """When the work for the current user began, by `time.monotonic`."""
    return _since.get(0)


def is_acting_as(user: str | None) -> bool:
    """False for anyone on a thread that was not given the context of the code that started it."""
    return _user.get(_UNKNOWN) == user


def begin_as_owner() -> None:
    """For the task that opens a gateway, so that what it starts need not be told whom it works for."""
    _user.set(current_user())


@contextlib.contextmanager
def acting_as(user: str | None) -> Iterator[None]:
    """Work with this user's data and credentials, or with the owner's for None."""
    since = _since.set(time.monotonic()) if user is not None and user != current_user() else None
    token = _user.set(user)
    try:
        yield
    finally:
        if since:
            _since.reset(since)
        _user.reset(token)
