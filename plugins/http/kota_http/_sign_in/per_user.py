"""An entry with `oauth.perUser`, on the page where users connect their accounts."""

import asyncio
from collections.abc import Iterator

from attrs import evolve

from kota_auth import BrowserSignIn, user_credentials
from kota_core import Gateway, current_user
from kota_http._sign_in.account import Account
from kota_toolbox import ServerConfig, Toolboxes


def sign_ins(gateway: Gateway) -> Iterator[BrowserSignIn]:
    return (_SignIn(gateway, each) for each in gateway.service(Toolboxes).personal_servers() if each.per_user_oauth)


def _whose(server: ServerConfig) -> tuple[str, str]:
    return server.options["url"], server.options["oauth"].get("account") or server.name


class _SignIn(BrowserSignIn):
    def __init__(self, gateway: Gateway, server: ServerConfig) -> None:
        self.name = self.title = server.name
        self.sources = {server.name: server.prefix}
        self._gateway = gateway
        self._server = server

    async def is_connected(self) -> bool:
        if not await asyncio.to_thread((account := await self._account()).has_tokens):
            return False
        from kota_http._sign_in import flow

        return await flow.status(account) == "signed in"

    async def begin(self, redirect_uri: str, session: str) -> str:
        from kota_http._sign_in import flow

        return await flow.begin_in_browser(await self._account(), redirect_uri, session)

    async def finish(self, redirect_uri: str, query: str, session: str) -> None:
        from kota_http._sign_in import flow

        await flow.finish_in_browser(await self._account(), redirect_uri, query, session)
        await self._announce()

    async def disconnect(self) -> None:
        from kota_http._sign_in import flow

        await flow.sign_out(await self._account())
        await self._announce()

    async def _account(self) -> Account:
        # Without its headers, which may hold a secret that the user has yet to give.
        server = evolve(self._server, options={key: self._server.options[key] for key in ("url", "oauth")})
        return Account(self._gateway, self.name, await self._gateway.service(Toolboxes).filled_options(server))

    async def _announce(self) -> None:
        announce, servers = (
            user_credentials(self._gateway).announce,
            self._gateway.service(Toolboxes).personal_servers(),
        )
        alike = [each.name for each in servers if each.per_user_oauth and _whose(each) == _whose(self._server)]
        await asyncio.gather(*(asyncio.to_thread(announce, str(current_user()), f"server/{name}") for name in alike))
