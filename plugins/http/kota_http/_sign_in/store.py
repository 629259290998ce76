"""Where the SDK keeps its tokens: in KOTA's credentials."""

import asyncio
import json
import time

from mcp.client.oauth import StoreKey

from kota_http._sign_in.account import Account
from kota_http._sign_in.records import parsed


class Store:
    """The SDK's `OAuthStore`."""

    def __init__(self, account: Account) -> None:
        self._account = account

    async def get(self, key: StoreKey, /) -> str | None:
        return self._unwrap(await asyncio.to_thread(self._account.store.get, self._named(key)))

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /) -> bool:
        matched = False

        def change(stored: str | None) -> str | None:
            nonlocal matched
            if not (matched := self._unwrap(stored) == expected):
                return stored
            return None if value is None else json.dumps({"value": value, "expires": ttl and time.time() + ttl})

        await asyncio.to_thread(self._account.store.update, self._named(key), change)
        return matched

    def _named(self, key: StoreKey) -> str:
        if self._account.user is not None and key.kind == "pending_authorization":
            return f"oauth/pending/{self._account.label}"  # a new attempt replaces the last, so that none pile up
        return f"oauth/{key}"

    def _unwrap(self, stored: str | None) -> str | None:
        record = parsed(stored, {})
        if "value" not in record or (record.get("expires") is not None and record["expires"] <= time.time()):
            return None
        return str(record["value"])
