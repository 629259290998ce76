"""Turning tokens into callers. What the database said is believed for a moment, which `kota token` waits out."""

import asyncio
import functools
import json
import time
from collections.abc import Mapping
from typing import NamedTuple

from kota_core import Bundle, Caller, Gateway, encode_json
from kota_policy import Grant, caller_with
from kota_storage import Row, StorageError
from kota_tokens._store import PREFIX, TokenStore, state_of

NOTICE_SECONDS = 0.25
_MOST_REMEMBERED = 4096


class _Known(NamedTuple):
    revision: object
    """That of the tokens, from before the row was read."""
    row: Row


class TokenAuthenticator:
    def __init__(self, bundle: Bundle, store: TokenStore) -> None:
        self._bundle = bundle
        self._store = store
        # Also if the database has none: it may be the wrong one, or lost.
        self._has_tokens = bundle.is_marked
        self._believed_until = 0.0
        self._known: dict[str, _Known] = {}
        """The latest look-up of each token that has been valid."""
        self._revision: asyncio.Future[object] | None = None
        self._asked_at = 0.0
        self._strangers = asyncio.Semaphore(2)
        self._caller = functools.lru_cache(1024)(functools.partial(_caller, bundle.gateway))

    async def required(self) -> bool:
        if not self._has_tokens and (now := time.monotonic()) >= self._believed_until:
            if self._bundle.is_marked or await self._any_exist():
                self._has_tokens = True
                self._bundle.mark_configured()
            self._believed_until = now + NOTICE_SECONDS
        return self._has_tokens

    async def authenticate(self, token: str) -> Caller | None:
        if not token.startswith(PREFIX):
            return None
        row = await self._row(token)
        if row is None or (row["expires_at"] and row["expires_at"].timestamp() <= time.time()):
            self._known.pop(token, None)
            return None
        return self._caller(row["name"], encode_json(row["scope"]))

    def challenge(self) -> Mapping[str, str]:
        return {}

    async def _any_exist(self) -> bool:
        try:
            return bool(await self._bundle.run(self._store.all))
        except StorageError:
            # Making a token marks its home. Only a database that other homes share can have tokens and no mark here.
            if self._bundle.gateway.environ.get("KOTA_DATABASE_URL"):
                raise
            return False

    async def _row(self, token: str) -> Row | None:
        revision = await self._current_revision()
        if (known := self._known.get(token)) is None:
            async with self._strangers:  # so that a flood of made-up tokens does not delay the known ones
                if (known := self._known.get(token)) is None:
                    return await self._look_up(token, revision)
        return known.row if known.revision == revision else await self._look_up(token, revision)

    async def _current_revision(self) -> object:
        """One question to the database serves all tokens, however many take turns."""
        if self._revision is None or time.monotonic() - self._asked_at >= NOTICE_SECONDS:
            self._asked_at = time.monotonic()
            self._revision = asyncio.ensure_future(self._bundle.run(self._store.revision))
        return self._revision.result() if self._revision.done() else await asyncio.shield(self._revision)

    async def _look_up(self, token: str, revision: object) -> Row | None:
        if row := await self._bundle.run(self._store.find_active, token):
            if token not in self._known and len(self._known) >= _MOST_REMEMBERED:
                del self._known[next(iter(self._known))]
            self._known[token] = _Known(revision, row)
        return row


async def holder_of(bundle: Bundle, store: TokenStore, name: str) -> Caller | None:
    """The caller that the active token of this name stands for."""
    rows = (row for row in await bundle.run(store.all) if row["name"] == name and state_of(row) == "active")
    return next((_caller(bundle.gateway, name, json.dumps(row["scope"]).encode()) for row in rows), None)


def _caller(gateway: Gateway, name: str, scope: bytes) -> Caller:
    grant = json.loads(scope)
    user = grant.pop("user", None)
    return caller_with(f"token:{name}", [Grant(**grant)], user=user, gateway=gateway)
