"""A server whose entry has `openapi`: each operation of a REST API is a tool."""

import asyncio
import importlib

from kota_core import Bundle, Connector, Gateway, Link, LinkEvents, ServerSpec, hookimpl
from kota_openapi._adding import FromDescription
from kota_openapi._entry import OpenApiEntries
from kota_toolbox import EntryKind

__all__: list[str] = []


class _OpenApiConnector:
    types = ("openapi",)
    local = False

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    async def connect(self, server: ServerSpec, events: LinkEvents) -> Link:
        await asyncio.to_thread(importlib.import_module, "kota_openapi._link")  # other calls go on meanwhile
        from kota_openapi._link import open_link

        return await open_link(self._gateway, server, events)


@hookimpl
def kota_connectors(bundle: Bundle) -> list[Connector]:
    return [_OpenApiConnector(bundle.gateway)]


@hookimpl
def kota_entry_kinds() -> list[EntryKind]:
    return [OpenApiEntries()]


@hookimpl
def kota_entry_sources() -> list[FromDescription]:
    return [FromDescription()]
