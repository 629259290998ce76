"""The connector for Streamable HTTP, and for the older HTTP and SSE transport."""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial

from kota_auth import Login, UserAccount
from kota_core import Bundle, Connector, Gateway, Link, LinkEvents, ServerSpec, hookimpl
from kota_http._remote import Remote
from kota_http._sign_in.login import ServerLogin
from kota_http._sign_in.per_user import sign_ins
from kota_http._sse import SseLink
from kota_http._streamable import StreamableLink
from kota_toolbox import Toolboxes

__all__: list[str] = []


class _HttpConnector:
    local = False

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    @property
    def types(self) -> tuple[str, ...]:
        return ("http",)

    async def connect(self, server: ServerSpec, events: LinkEvents) -> Link:
        return StreamableLink(await asyncio.to_thread(Remote, self._gateway, server, events))


class _SseConnector(_HttpConnector):
    @property
    def types(self) -> tuple[str, ...]:
        return () if self._gateway.bundles.is_off("sse") else ("sse",)

    async def connect(self, server: ServerSpec, events: LinkEvents) -> Link:
        link = SseLink(await asyncio.to_thread(Remote, self._gateway, server, events))
        await link.open()
        return link


@hookimpl
def kota_connectors(bundle: Bundle) -> list[Connector]:
    return [_HttpConnector(bundle.gateway), _SseConnector(bundle.gateway)]


@hookimpl
def kota_logins(bundle: Bundle) -> list[Login]:
    servers = bundle.gateway.service(Toolboxes).read_config()
    return [ServerLogin(bundle.gateway, server) for server in servers if "url" in server.options]


@hookimpl
def kota_user_accounts(bundle: Bundle) -> list[Callable[[], Iterable[UserAccount]]]:
    return [partial(sign_ins, bundle.gateway)]
