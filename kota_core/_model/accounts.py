"""What happens when a call needs an account that its user has not connected."""

import hashlib
from pathlib import Path
from typing import Protocol

from kota_core._base.errors import ToolError
from kota_core._model.call import Call


class NotConnected(ToolError):
    """The call needs credentials of its user's own. The call path adds the link at which they give them."""

    may_repeat = True
    """Whether the call has done nothing yet, so that it can run again once the user has connected."""


class AccountLinks(Protocol):
    """A service that leads a user to the page on which they connect their accounts."""

    async def lead(self, call: Call, missing: NotConnected, *, may_wait: bool) -> None:
        """Return once the user has connected, or raise a `ToolError` that holds the link."""


def user_digest(user: str) -> str:
    """Stands for a user where their name must not, or could not: in a file's name, or after they are erased."""
    return hashlib.sha256(user.encode("utf-8", "surrogatepass")).hexdigest()[:32]


def user_folder(base: Path, user: str | None) -> Path:
    """A user's part of `gateway.cache_dir` or `gateway.log_dir`. The owner's is the folder itself."""
    return base if user is None else base / "users" / user_digest(user)
