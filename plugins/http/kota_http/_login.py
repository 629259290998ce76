"""`kota auth SERVER`."""

import asyncio
import hashlib

from kota_auth import credentials
from kota_core import Gateway
from kota_toolbox import ServerConfig


def _marker(url: str) -> str:
    return f"server-{hashlib.sha256(url.encode()).hexdigest()[:32]}"


def is_signed_in(gateway: Gateway, url: str) -> bool:
    """A mark beside the tokens, so that a server without OAuth never pays for the import of the SDK."""
    return credentials(gateway).get(_marker(url)) is not None


class ServerLogin:
    def __init__(self, gateway: Gateway, server: ServerConfig) -> None:
        self.name = server.name
        self._gateway = gateway
        self._options = server.options

    async def sign_in(self, *, paste: bool) -> None:
        from kota_http import _oauth

        await _oauth.sign_in(self._gateway, self._options, paste=paste)
        await self._mark("signed in")

    async def sign_out(self) -> None:
        from kota_http import _oauth

        await _oauth.user_auth(self._gateway, self._options).delete_tokens()
        await self._mark(None)

    async def status(self) -> str:
        if "authorization" in map(str.lower, self._options.get("headers", ())):
            return "uses its Authorization header"
        if not await asyncio.to_thread(is_signed_in, self._gateway, self._options["url"]):
            return "not signed in"
        from kota_http import _oauth

        state = (await _oauth.user_auth(self._gateway, self._options).status()).state
        return {"authorized": "signed in", "expired": "expired: sign in again"}.get(state, "not signed in")

    async def _mark(self, value: str | None) -> None:
        await asyncio.to_thread(credentials(self._gateway).update, _marker(self._options["url"]), lambda _: value)
