"""What the history keeps of a value or a text: its beginning, without secrets."""

import asyncio
import contextlib
import json
import re
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from kota_audit._quotes import quotes_in
from kota_audit._shapes import SECRET_FIELD, Span, credentials_in, load_rules
from kota_audit._store import AuditStore
from kota_core import JSON, Gateway, KotaError, acting_as, current_user, encode_json, user_digest

MOST_CHARACTERS, LONGEST_ERROR = 10_000, 2000
# How far past the cut a secret is looked for, so that none leaves its beginning behind.
_LONGEST_SECRET, _LONGEST_SHAPE = 100_000, 500
# A shorter secret is masked only where it stands alone, since it is also a part of other words.
_SHORTEST_PART = 6
# A user can choose any word as a secret, so a short one is masked only in their own records.
_SHORTEST_OF_OTHERS = 12
_RETRY_SECONDS = 30
_HOLDS_FIELDS = re.compile(r"[\s\[]*\{")


class StoredSecrets(Protocol):
    """What `kota_stored_secrets` returns."""

    def has_changed(self) -> bool:
        """Whether `read` may now give others. It is asked in each call, so it must be quick."""

    def read(self) -> Iterable[tuple[str, str | None]]:
        """Each form of each secret, and the `user_digest` of its user, if any. It blocks, and may raise `KotaError`."""


class Masks:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._stored: list[tuple[str, str | None]] | None = None
        self._problem = "they had not been read yet."
        self._retry_at = 0.0
        self._reading = threading.Lock()
        self._refreshing: asyncio.Task[None] | None = None

    def refresh(self) -> asyncio.Task[None] | None:
        """Begin to read the rules and the stored secrets, if that is due. Gives what to wait for."""
        if self._refreshing is None or self._refreshing.done():
            self._refreshing = asyncio.create_task(asyncio.to_thread(self._read)) if self._is_due() else None
        return self._refreshing

    async def ready(self) -> None:
        if self._refreshing and not self._refreshing.done():  # it may have begun before the last change
            await asyncio.wait([self._refreshing])
        if refreshing := self.refresh():
            await asyncio.wait([refreshing])

    @property
    def withheld(self) -> str | None:
        """What stands for a text while the stored secrets are not known."""
        return None if self._stored is not None else f"(not kept, since stored secrets must be masked: {self._problem})"

    def value(self, value: Any) -> str:
        """As JSON, which may be cut."""
        try:
            return self.withheld or storable(encode_json(self._copy(value, [MOST_CHARACTERS])).decode())
        except (TypeError, ValueError, RecursionError):  # the call has run, so it must have its record
            return "(not kept: no plain JSON)"

    def whole(self, value: Any, most: int) -> Any:
        """The same, not as a text, and cut only after this many characters."""
        return self._copy(value, [most])

    def error(self, text: str, without: JSON) -> str:
        """`without` has the arguments whose values must not be kept."""
        quotes = quotes_in(text[: LONGEST_ERROR + _LONGEST_SHAPE], without)
        return storable(self.text(text, LONGEST_ERROR, quotes))

    def text(self, text: str, most: int = MOST_CHARACTERS, more: Iterable[Span] = ()) -> str:
        found = [*self._secrets_in(text[: most + _LONGEST_SECRET]), *credentials_in(text[: most + _LONGEST_SHAPE])]
        parts, done = list[str](), 0
        for begin, end in sorted(span for span in (*found, *more) if span[0] < most):
            if begin > done or not parts:
                parts += [text[done:begin], "***"]
            done = max(done, end)
        return "".join([*parts, text[done:most], "…" * (len(text) > max(most, done))])

    def mask_old_records(self, store: AuditStore) -> bool:
        """Mask some of the values that an earlier release has kept. True if more are left. It blocks."""
        if not store.has_unmasked():
            return False
        self._read()
        return self.withheld is None and store.mask_some(self._again)

    def _again(self, kept: str) -> str:
        try:
            masked = self.value(value := json.loads(kept))
            return kept if masked == encode_json(value).decode() else masked
        except (ValueError, RecursionError):  # it was cut
            return self.text(kept, len(kept))

    def _copy(self, value: Any, room: list[int]) -> Any:
        """Only so much of it as can be kept, so that a large value costs no more than a small one."""
        room[0] -= 2
        if isinstance(value, dict):
            fields = {}
            for key, item in _while_there_is(room, value.items()):
                name = self._copy(key, room)
                fields[name] = "***" if SECRET_FIELD.search(key[:_LONGEST_SHAPE]) else self._copy(item, room)
            return fields
        if isinstance(value, list | tuple):
            return [self._copy(item, room) for item in _while_there_is(room, value)]
        if not isinstance(value, str):
            return "***" if type(value) is int and any(self._secrets_in(str(value))) else value
        if len(value) <= _LONGEST_SECRET and _HOLDS_FIELDS.match(value) and not self._is_a_secret(value):
            with contextlib.suppress(ValueError, RecursionError):  # a wrapper's inner arguments, or a result's text
                inner = self._copy(json.loads(value), [room[0]])
                room[0] -= len(value)  # all of it was searched, however little is kept
                return inner
        text = self.text(value, max(room[0], 0))
        room[0] -= len(value) + 1
        return text

    def _is_a_secret(self, text: str) -> bool:
        """Whether a secret in it is itself JSON, which would not be found once it is parsed."""
        return any(text[begin] == "{" for begin, _ in self._secrets_in(text))

    def _secrets_in(self, text: str) -> Iterator[Span]:
        stored = [(value, whose) for value, whose in self._stored or () if value in text]
        own = (None, user_digest(user)) if stored and (user := current_user()) else (None,)
        values = [value for value, whose in stored if whose in own or len(value) >= _SHORTEST_OF_OTHERS]
        for value in (*values, *self._gateway.secrets.found_in(text)):
            pattern = re.escape(value) if len(value) >= _SHORTEST_PART else rf"(?<!\w){re.escape(value)}(?!\w)"
            yield from (found.span() for found in re.finditer(pattern, text))

    def _sources(self) -> list[StoredSecrets]:
        with acting_as(None):
            return self._gateway.collect("kota_stored_secrets")

    def _is_due(self) -> bool:
        if self._stored is None:
            return time.monotonic() >= self._retry_at
        return any(source.has_changed() for source in self._sources())

    def _read(self) -> None:
        with self._reading, acting_as(None):
            load_rules()
            try:
                if self._is_due():
                    self._stored = [each for source in self._sources() for each in source.read()]
            except Exception as error:
                cause = str(error) if isinstance(error, KotaError) else type(error).__name__
                self._problem, self._stored = self._gateway.secrets.redact(cause), None
                self._retry_at = time.monotonic() + _RETRY_SECONDS


def _while_there_is(room: list[int], items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        if room[0] < 0:
            return
        yield item


def storable(text: str) -> str:
    """Bounded, and fit for any database: one record that cannot be stored would hold up all."""
    text = text.encode("utf-8", "backslashreplace").decode().replace("\0", "\\x00")
    return text if len(text) <= MOST_CHARACTERS else f"{text[:MOST_CHARACTERS]}…"
