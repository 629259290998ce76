"""Keeping secrets out of logs, error messages, and what servers send."""

import base64
import json
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from kota_core._base.json import encode_json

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


def _is_maskable(value: str) -> bool:
    return len(value) >= _SHORTEST_SECRET and not _ONLY_A_REFERENCE.fullmatch(value)  # errors must name references


def _named_secret(values: Mapping[str, str]) -> Iterator[str]:
    for name, value in values.items():
        if _SECRET_NAME.search(name) and not _NOT_A_SECRET_NAME.search(name):
            yield value
            yield value.removeprefix("Bearer ").removeprefix("Basic ")


def _forms_of(value: str) -> set[str]:
    """As it is, as JSON, a URL and Base64 have it, and line by line, since output is cut at lines."""
    data = value.encode("utf-8", "replace")
    lines = [line.strip() for line in value.splitlines() if len(line.strip()) >= 2 * _SHORTEST_SECRET]
    in_json = [json.dumps(value, ensure_ascii=is_ascii)[1:-1] for is_ascii in (True, False)]
    in_json += [json.dumps(each, ensure_ascii=False)[1:-1] for each in in_json]  # a result may quote an API's answer
    return {value, *in_json, quote(data), quote(data, ""), quote_plus(data), *_in_base64(data), *lines}


def _in_base64(data: bytes) -> list[str]:
    """Alone, and amid other bytes, as in HTTP's `Basic`. There its whole groups of three bytes stay the same."""
    groups = (data[start : len(data) - (len(data) - start) % 3] for start in range(3))
    return [base64.b64encode(each).decode() for each in (data, *groups) if each is data or len(each) >= 9]


class Secrets:
    """The secret values that this process knows, or that one server was given."""

    def __init__(self, current_user: Callable[[], str | None] = lambda: None) -> None:
        self._current_user = current_user
        self._values: tuple[str, ...] = ()
        self._lasting: set[str] = set()
        self._lent: Counter[str] = Counter()
        self._gathering = threading.Lock()
        self._of_users: dict[str | None, tuple[str, ...]] = {}
        self._as_encoded: tuple[tuple[str, ...], set[bytes]] = (), set()

    def add(self, value: str, *, user: str | None = None) -> None:
        """Mask `value` from now on.

        A `user` can choose any word for theirs, so it is masked only in logs and in the work that is done for them.
        """
        if not _is_maskable(value):
            return
        if (forms := _forms_of(value)).issubset(self._lasting):
            return
        if user is None:
            self._lasting |= forms
            self._gather()
        elif not forms.issubset(own := self._of_users.get(user, ())):
            self._of_users[user] = _longest_first(forms.union(own))

    def discard(self, value: str) -> None:
        """Stop masking a value that is no longer valid, so that renewals do not pile up."""
        self._lasting -= _forms_of(value)
        self._gather()

    def add_for_now(self, values: Mapping[str, str]) -> Callable[[], None]:
        """As `add_named`, until the function that it returns is called."""
        forms = {form for value in _named_secret(values) if _is_maskable(value) for form in _forms_of(value)}

        def count(lent: Counter[str]) -> None:
            self._lent = lent
            self._gather()

        count(self._lent + Counter(forms))
        return lambda: count(self._lent - Counter(forms))

    def _gather(self) -> None:
        with self._gathering:
            self._values = _longest_first(self._lasting.union(self._lent))

    def add_named(self, values: Mapping[str, str], *, user: str | None = None) -> None:
        """Mask those of these variables or headers whose names say that they are secret."""
        for value in _named_secret(values):
            self.add(value, user=user)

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
        text = _without(self._known(all_users=all_users), text)
        return _URL_PASSWORD.sub(r"\1***@", text) if "://" in text else text

    def redact_json(self, value: Any) -> Any:
        """A copy of a JSON value, masked text by text, so that no mask reaches from one field into the next."""
        return self._mapped(value, self.redact)

    def withhold(self, value: Any) -> Any:
        """A JSON value with each known secret as `***`, and nothing else changed. It is quick where there is none."""
        if not (self._values or self._of_users) or not (known := self._known(all_users=False)):
            return value
        if self._as_encoded[0] is not known:
            ways = (json.dumps(each, ensure_ascii=is_ascii) for each in known for is_ascii in (True, False))
            self._as_encoded = known, {each[1:-1].encode("utf-8", "replace") for each in ways}
        if not any(map(encode_json(value).__contains__, self._as_encoded[1])):
            return value
        return self._mapped(value, partial(_without, known))

    def _mapped(self, value: Any, mask: Callable[[str], str]) -> Any:
        if isinstance(value, dict):
            return {self._mapped(key, mask): self._mapped(item, mask) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._mapped(item, mask) for item in value]
        if isinstance(value, str):
            return mask(value)
        return "***" if type(value) is int and self.found_in(str(value)) else value


def _without(secrets: Iterable[str], text: str) -> str:
    for secret in secrets:
        text = text.replace(secret, "***")
    return text
