"""Where the SDK keeps its tokens: in KOTA's credentials."""

import asyncio
import json
import time

from mcp.client.oauth import StoreKey

from kota_auth import credentials
from kota_core import Gateway
from kota_http._sign_in.records import parsed


class Store:
    """The SDK's `OAuthStore`."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    async def get(self, key: StoreKey, /) -> str | None:
        return self._unwrap(await asyncio.to_thread(credentials(self._gateway).get, f"oauth/{key}"))

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /) -> bool:
        matched = False

        def change(stored: str | None) -> str | None:
            nonlocal matched
            if not (matched := self._unwrap(stored) == expected):
                return stored
            return None if value is None else json.dumps({"value": value, "expires": ttl and time.time() + ttl})

        await asyncio.to_thread(credentials(self._gateway).update, f"oauth/{key}", change)
        return matched

    def _unwrap(self, stored: str | None) -> str | None:
        record = parsed(stored, {})
        if "value" not in record or (record.get("expires") is not None and record["expires"] <= time.time()):
            return None
        return str(record["value"])
