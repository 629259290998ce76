"""Every secret that this home has stored, read or not, for those who must mask them."""

import base64
import contextlib
import json
import re
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from kota_core import KotaError, Secrets
from kota_secrets._sign_ins import SignIns
from kota_secrets._stamp import Stamp
from kota_secrets._vault import Vault

# The stamp tells nothing of a restore, or of a replica with another home.
_FRESH_SECONDS = 2
_SHORTEST_ENCODED, _SHORTEST_LINE = 6, 12
_USERS_SECRET = re.compile(r"[0-9a-f]{32}/secret/")


def forms_of(value: str) -> frozenset[str]:
    """As it is, and as JSON, a URL or Base64 would have it."""
    encoded = base64.b64encode(value.encode(errors="replace")).decode().rstrip("=")
    return frozenset({value, json.dumps(value)[1:-1], quote(value, safe="", errors="replace"), encoded})


class Stored:
    """What `kota_stored_secrets` returns. A password manager may ask for a fingerprint, so it is not asked."""

    def __init__(self, vault: Vault, sign_ins: SignIns, stamp: Stamp) -> None:
        self._vault = vault
        self._sign_ins = sign_ins
        self._stamp = stamp
        self._seen: object = None
        self._fresh_until = 0.0
        self._in_keyring: tuple[object, list[str]] = None, []

    def has_changed(self) -> bool:
        return time.monotonic() >= self._fresh_until or self._stamp.read() != self._seen

    def read(self) -> list[tuple[str, str | None]]:
        stamp = self._stamp.read()
        values: list[tuple[str, str | None]] = [(each, None) for each in self._of_keyring(stamp)]
        values += [(each, None) for each in self._vault.table.values()]
        for key, text, is_a_users in self._sign_ins.opened():
            found = [text] if is_a_users and _USERS_SECRET.match(key) else _tokens_in(text)
            values += [(each, key.partition("/")[0] if is_a_users else None) for each in found]
        self._seen, self._fresh_until = stamp, time.monotonic() + _FRESH_SECONDS
        return list({(form, whose) for value, whose in values for form in _forms_and_lines(value)})

    def _of_keyring(self, stamp: object) -> list[str]:
        """Asking it takes a process, so that is done only after a change."""
        keyring = self._vault.keyring
        if (state := (stamp, keyring.names())) != self._in_keyring[0]:
            try:
                self._in_keyring = state, keyring.values()
            except KotaError:
                if self._vault.store is keyring:
                    raise
                self._in_keyring = state, []  # left from before there was a key, perhaps on another machine
        return self._in_keyring[1]


def _forms_and_lines(value: str) -> set[str]:
    lines = {line.strip() for line in value.splitlines() if len(line.strip()) >= _SHORTEST_LINE}
    escaped = json.dumps(value, ensure_ascii=False)[1:-1]
    return {*forms_of(value), escaped, *lines} if len(value) >= _SHORTEST_ENCODED else {value}


def _tokens_in(record: str) -> list[str]:
    """The fields of a sign-in whose names say that they are secret."""
    tokens, fields = Secrets(), list(_fields_in(record))
    for name, value in fields:
        # A record also names the kind of its token, and where that came from.
        if not name.endswith(("_type", "_method", "_endpoint", "_supported")):
            tokens.add_named({name: value})
    return [value for _, value in fields if value in tokens.found_in(value)]


def _fields_in(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str) and value.startswith("{"):  # a record, or the one that it wraps
        with contextlib.suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _fields_in(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _fields_in(item, name)
    elif isinstance(value, str):
        yield name, value
