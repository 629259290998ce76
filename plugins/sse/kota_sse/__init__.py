"""The connector for the HTTP and SSE transport of the protocol's first revision."""

import asyncio

from kota_core import Bundle, Connector, Gateway, Link, LinkEvents, ServerSpec, hookimpl
from kota_http import Remote
from kota_sse._link import SseLink

__all__: list[str] = []


class _SseConnector:
    types = ("sse",)
    local = False

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    async def connect(self, server: ServerSpec, events: LinkEvents) -> Link:
        link = SseLink(await asyncio.to_thread(Remote, self._gateway, server, events))
        try:
            await link.open()
        except BaseException:
            await link.close()
            raise
        return link


@hookimpl
def kota_connectors(bundle: Bundle) -> list[Connector]:
    return [_SseConnector(bundle.gateway)]
