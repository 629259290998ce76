"""Keeping secrets out of logs and error messages."""

import json
import re
from collections.abc import Mapping

_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASS(WORD|WD|PHRASE)|CREDENTIAL|AUTHORIZATION|COOKIE|KEY$|_PAT$|DSN$", re.I)
_NOT_A_SECRET_NAME = re.compile(r"(_URL|_FILE|_PATH|_DIR|_TOKENS)$", re.I)
_URL_PASSWORD = re.compile(r"(://[^/\s:@]{0,256}:)[^/\s]{1,256}@")
# Masking anything shorter would garble ordinary words and numbers.
_SHORTEST_SECRET = 6


class Secrets:
    """The secret values that this process knows."""

    def __init__(self) -> None:
        self._values: tuple[str, ...] = ()

    def add(self, value: str) -> None:
        """Mask `value` from now on."""
        # Also as JSON would write it, and line by line, since output is cut at lines.
        lines = [line.strip() for line in value.splitlines() if len(line.strip()) >= 2 * _SHORTEST_SECRET]
        forms = {value, json.dumps(value, ensure_ascii=False)[1:-1], *lines}
        if len(value) >= _SHORTEST_SECRET and not forms.issubset(self._values):
            self._values = tuple(sorted(forms.union(self._values), key=len, reverse=True))

    def add_named(self, values: Mapping[str, str]) -> None:
        """Mask those of these variables or headers whose names say that they are secret."""
        for name, value in values.items():
            if _SECRET_NAME.search(name) and not _NOT_A_SECRET_NAME.search(name):
                self.add(value)
                self.add(value.removeprefix("Bearer ").removeprefix("Basic "))

    def redact(self, text: str) -> str:
        """`text` with each known secret, and each password in a URL, as `***`."""
        for value in self._values:
            text = text.replace(value, "***")
        return _URL_PASSWORD.sub(r"\1***@", text)
