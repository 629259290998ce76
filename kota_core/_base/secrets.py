"""Keeping secrets out of logs and error messages."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import Any
from urllib.parse import unquote

_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASS(WORD|WD|PHRASE)|CREDENTIAL|AUTHORIZATION|COOKIE|KEY$|_PAT$|DSN$", re.I)
_NOT_A_SECRET_NAME = re.compile(r"(_URL|_FILE|_PATH|_DIR|_TOKENS)$", re.I)
_URL_PASSWORD = re.compile(r"(://[^/\s:@]{0,256}:)[^/\s]{1,256}@")
# Hosted servers put a key in the path, and some programs take one with no flag before it.
_OPAQUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?=.*[A-Za-z0-9]{12})[\w=+-]{24,}", re.A)
_NAMED_VALUE = re.compile(r"([\w-]{1,64})(?:=|: ?)(.+)", re.S)
_ONLY_A_REFERENCE = re.compile(r"(Bearer |Basic )?\$\{\w+:[\w.-]+\}")
# Masking anything shorter would garble ordinary words and numbers.
_SHORTEST_SECRET = 6


def _longest_first(values: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(values, key=len, reverse=True))


class Secrets:
    """The secret values that this process knows."""

    def __init__(self, current_user: Callable[[], str | None] = lambda: None) -> None:
        self._current_user = current_user
        self._values: tuple[str, ...] = ()
        self._of_users: dict[str | None, tuple[str, ...]] = {}

    def add(self, value: str, *, user: str | None = None) -> None:
        """Mask `value` from now on.

        A `user` can choose any word for theirs, so it is masked only in logs and in the work that is done for them.
        """
        if _ONLY_A_REFERENCE.fullmatch(value):  # errors must be able to name it
            return
        # Also as JSON would write it, and line by line, since output is cut at lines.
        lines = [line.strip() for line in value.splitlines() if len(line.strip()) >= 2 * _SHORTEST_SECRET]
        forms = {value, json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1], *lines}
        if len(value) < _SHORTEST_SECRET or forms.issubset(self._values):
            return
        if user is None:
            self._values = _longest_first(forms.union(self._values))
        elif not forms.issubset(own := self._of_users.get(user, ())):
            self._of_users[user] = _longest_first(forms.union(own))

    def add_named(self, values: Mapping[str, str], *, user: str | None = None) -> None:
        """Mask those of these variables or headers whose names say that they are secret."""
        for name, value in values.items():
            if _SECRET_NAME.search(name) and not _NOT_A_SECRET_NAME.search(name):
                self.add(value, user=user)
                self.add(value.removeprefix("Bearer ").removeprefix("Basic "), user=user)

    def add_arguments(self, words: Iterable[str]) -> None:
        """Mask the secrets in a command line or a URL: `--token X`, `API_KEY=X`, `?key=X`, and long opaque words."""
        flag = ""
        for word in words:
            if flag and not word.startswith("-"):
                self.add_named({flag.replace("-", "_"): word})
            flag = word if word.startswith("-") and "=" not in word else ""
            self._add_found_in(word[:4096])

    def _add_found_in(self, word: str) -> None:
        for part in re.split(r"[/?&#@]", word) if "://" in word else [word]:
            while named := _NAMED_VALUE.fullmatch(part):  # as in `--env=API_KEY=X`
                name, part = named[1].replace("-", "_"), named[2]
                for form in (part, unquote(part)):
                    self.add_named({name: form})
            if _OPAQUE.fullmatch(part):
                self.add(part)

    def found_in(self, text: str) -> list[str]:
        """The known secrets that `text` holds, longest first."""
        return [value for value in self._known(all_users=False) if value in text]

    def _known(self, *, all_users: bool) -> tuple[str, ...]:
        if not self._of_users:
            return self._values
        theirs = list(self._of_users.values()) if all_users else [self._of_users.get(self._current_user(), ())]
        return _longest_first(chain(self._values, *theirs))

    def redact(self, text: str, *, all_users: bool = False) -> str:
        """`text` with each known secret, and each password in a URL, as `***`. `all_users` is for a log."""
        for value in self._known(all_users=all_users):
            text = text.replace(value, "***")
        return _URL_PASSWORD.sub(r"\1***@", text) if "://" in text else text

    def redact_json(self, value: Any) -> Any:
        """A copy of a JSON value, masked text by text, so that no mask reaches from one field into the next."""
        if isinstance(value, dict):
            return {self.redact_json(key): self.redact_json(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.redact_json(item) for item in value]
        if isinstance(value, str):
            return self.redact(value)
        return "***" if type(value) is int and self.found_in(str(value)) else value
