"""`kota auth SERVER`."""

import asyncio
import contextlib
from collections.abc import Iterator

from kota_core import ConfigError, Gateway, KotaError
from kota_http._sign_in.account import Account
from kota_toolbox import ServerConfig, Toolboxes


class ServerLogin:
    def __init__(self, gateway: Gateway, server: ServerConfig) -> None:
        self.name = server.name
        self._place = server.place
        self._gateway = gateway
        self._server = server

    async def sign_in(self, *, paste: bool) -> None:
        from kota_http._sign_in import flow

        if not (written := self._as_written()).uses_oauth:
            cause = "headers.Authorization" if written.has_own_token else "oauth"
            raise KotaError(f"{self._place}.{cause}: with this, a sign-in would not be used. Remove it first.")
        with self._naming_the_place():
            await flow.sign_in(await self._account(), paste=paste)
        await self._gateway.service(Toolboxes).note_sign_in(self._server)

    async def sign_out(self) -> None:
        from kota_http._sign_in import flow

        with self._naming_the_place():
            await flow.sign_out(await self._account())

    async def status(self) -> str:
        if (written := self._as_written()).has_own_token:
            return "uses its Authorization header"
        if written.is_unattended and not written.is_enterprise:
            return "signs in by itself"
        account = await self._account()
        if not await asyncio.to_thread(account.has_tokens):
            return "not signed in"
        from kota_http._sign_in import flow

        with self._naming_the_place():
            return await flow.status(account)

    def _as_written(self) -> Account:
        """Enough to tell what kind of sign-in it has, for which no secret need be read."""
        return Account(self._gateway, self.name, self._server.options)

    async def _account(self) -> Account:
        return Account(self._gateway, self.name, await self._gateway.service(Toolboxes).filled_options(self._server))

    @contextlib.contextmanager
    def _naming_the_place(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            raise (ConfigError(f"{self._place}.{error}") if str(error).startswith("oauth") else error) from None
