"""Each request's token is looked up anew, so a revoked one stops at once, on every replica."""

import functools
import json
import time
from collections.abc import Mapping

from kota_core import Bundle, Caller
from kota_policy import Grant, caller_with
from kota_tokens._store import PREFIX, TokenStore

# How long a gateway may go on believing that there are no tokens.
NOTICE_SECONDS = 0.25


class TokenAuthenticator:
    def __init__(self, bundle: Bundle, store: TokenStore) -> None:
        self._bundle = bundle
        self._store = store
        # Also if the database has none: it may be the wrong one, or lost.
        self._has_tokens = bundle.is_marked
        self._believed_until = 0.0

    async def required(self) -> bool:
        if not self._has_tokens and (now := time.monotonic()) >= self._believed_until:
            if await self._bundle.run(self._store.all):
                self._has_tokens = True
                self._bundle.mark_configured()
            self._believed_until = now + NOTICE_SECONDS
        return self._has_tokens

    async def authenticate(self, token: str) -> Caller | None:
        row = await self._bundle.run(self._store.find_active, token) if token.startswith(PREFIX) else None
        return _caller(row["name"], json.dumps(row["scope"])) if row else None

    def challenge(self) -> Mapping[str, str]:
        return {}


@functools.lru_cache(1024)
def _caller(name: str, scope: str) -> Caller:
    return caller_with(f"token:{name}", [Grant(**json.loads(scope))])
