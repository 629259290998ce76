"""Variables: those of a process, over `.env`, where a value may be `${secret:NAME}`."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Protocol

from kota_core._base.errors import ConfigError, KotaError

_SECRET = re.compile(r"\$\{secret:([^{}]+)\}")
# Bundles poll their variables, and each try at a locked keyring may open a dialog.
_RETRY_SECONDS = 60


class SecretStore(Protocol):
    """A service that keeps the user's secrets."""

    def get(self, name: str) -> str:
        """The value, which is masked from then on. It blocks, and raises a `KotaError` with the fix."""


class Environment(Mapping[str, str]):
    """A variable that names a secret is read when it is first asked for. Iterating leaves those out."""

    def __init__(
        self,
        environ: Mapping[str, str],
        path: Path,
        stored: Mapping[str, str],
        store: Callable[[], SecretStore | None],
        of_client: Callable[[], "Environment | None"] = lambda: None,
    ) -> None:
        self._of_client = of_client
        self._environ, self._path, self._stored, self._store = environ, path, stored, store
        self._secret = {name: found[1] for name, value in stored.items() if (found := _SECRET.fullmatch(value))}
        self._plain = {name: value for name, value in stored.items() if name not in self._secret}
        self._read: dict[str, str] = {}
        self._failures: dict[str, tuple[float, str]] = {}

    @property
    def secret_names(self) -> dict[str, str]:
        """For each variable that `.env` gives as `${secret:NAME}`, that name."""
        return {name: secret for name, secret in self._secret.items() if name not in self._environ}

    def as_now(self) -> "Environment":
        """A copy. A resident gateway's own variables follow the client that it works for, and the copy's do not."""
        return Environment(dict(self._environ), self._path, self._stored, self._store)

    def __getitem__(self, name: str) -> str:
        if name in self._environ:
            return self._environ[name]
        if name not in self._secret:
            return self._plain[name]
        if name not in self._read:
            if (clients := self._of_client()) is not None:  # a program may print another secret for each
                return clients[name]
            until, problem = self._failures.get(name, (0, ""))
            if time.monotonic() < until:
                raise ConfigError(problem)
            if (store := self._store()) is None:
                problem = "is a secret, and is needed while no plugin keeps secrets. Install one, or export the value."
                raise ConfigError(f"{self._path}: {name}: {problem}")
            try:
                self._read[name] = store.get(self._secret[name])
            except KotaError as error:
                self._failures[name] = time.monotonic() + _RETRY_SECONDS, f"{self._path}: {name}: {error}"
                raise ConfigError(self._failures[name][1]) from None
        return self._read[name]

    def __contains__(self, name: object) -> bool:
        return name in self._environ or name in self._stored

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._plain, *self._environ]))

    def __len__(self) -> int:
        return len({*self._plain, *self._environ})
