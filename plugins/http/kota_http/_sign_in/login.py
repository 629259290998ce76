"""`kota auth SERVER`."""

import asyncio
import contextlib
from collections.abc import Iterator

from kota_core import ConfigError, Gateway, KotaError
from kota_http._sign_in.account import Account
from kota_toolbox import ServerConfig


class ServerLogin:
    def __init__(self, gateway: Gateway, server: ServerConfig) -> None:
        self.name = server.name
        self._place = server.place
        self._account = Account(gateway, server.name, server.options)

    async def sign_in(self, *, paste: bool) -> None:
        from kota_http._sign_in import flow

        if not self._account.uses_oauth:
            cause = "headers.Authorization" if self._account.has_own_token else "oauth"
            raise KotaError(f"{self._place}.{cause}: with this, a sign-in would not be used. Remove it first.")
        with self._naming_the_place():
            await flow.sign_in(self._account, paste=paste)

    async def sign_out(self) -> None:
        from kota_http._sign_in import flow

        with self._naming_the_place():
            await flow.sign_out(self._account)

    async def status(self) -> str:
        if self._account.has_own_token:
            return "uses its Authorization header"
        if self._account.is_unattended:
            return "signs in by itself"
        if not await asyncio.to_thread(self._account.has_tokens):
            return "not signed in"
        from kota_http._sign_in import flow

        with self._naming_the_place():
            return await flow.status(self._account)

    @contextlib.contextmanager
    def _naming_the_place(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            raise (ConfigError(f"{self._place}.{error}") if str(error).startswith("oauth") else error) from None
