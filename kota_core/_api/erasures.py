"""What a running gateway knows of erased users, so that nothing of theirs goes on or comes back."""

import time
from collections.abc import Callable

from kota_core._api.users import acting_since, current_user, user_digest
from kota_core._base.errors import KotaError


class Erasures:
    """It is `gateway.process.erasures`. An erased user's name is kept nowhere, so they go by their `user_digest`."""

    def __init__(self) -> None:
        self.met: set[str] = set()
        """The users who have made a request."""
        self.listeners: list[Callable[[str], object]] = []
        """Each ends what it is doing for a user."""
        self._times: dict[str, tuple[float, float]] = {}

    def note(self, digest: str, at: float) -> str | None:
        """End the work for a user who was erased at this Unix time. Returns their name, if they have been here."""
        self._times[digest] = at, time.monotonic()
        if (user := next((each for each in self.met if user_digest(each) == digest), None)) is not None:
            self.met.remove(user)
            for listener in self.listeners:
                listener(user)
        return user

    def last_of(self, user: str) -> float | None:
        """The Unix time of their last erasure. A credential from before it must not bring them back."""
        times = self._times.get(user_digest(user)) if self._times else None
        return times[0] if times else None

    def refuse_outlived_work(self) -> None:
        """A thread cannot be cancelled, and what it stored would bring its user back."""
        if self._times and (user := current_user()) is not None:
            _, noticed = self._times.get(user_digest(user), (0, 0))
            if acting_since() < noticed:
                raise KotaError("This user was erased while the call ran.")
