"""An `MCPServer` of the official SDK as a bundle's entries."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from attrs import evolve
from mcp.server.mcpserver import MCPServer
from mcp.shared.uri_template import UriTemplate

from kota_core import JSON, Bundle, Call, Entry, ProtocolError, Source, Tool, acting_as
from kota_core.wire import INVALID_PARAMS, METHOD_NOT_FOUND, RESOURCE_NOT_FOUND
from kota_sdk._channel import SdkChannel

# For each kind: the method that lists it, the key of that list, and the field that names an item.
_LISTS: dict[Any, tuple[str, str, str]] = {
    "tool": ("tools/list", "tools", "name"),
    "prompt": ("prompts/list", "prompts", "name"),
    "resource": ("resources/list", "resources", "uri"),
    "template": ("resources/templates/list", "resourceTemplates", "uriTemplate"),
}


class SdkServer(Source):
    def __init__(self, server: MCPServer[Any], bundle: Bundle) -> None:
        if not isinstance(server, MCPServer):
            raise TypeError(f"add_server: expected an mcp.server.MCPServer, but got {type(server).__name__}.")
        self._channel = SdkChannel(server, self._hear)
        self._bundle = bundle
        self._publish = partial(bundle.publish, f"SDK server {id(server)}")
        self._relisting = set[asyncio.Task[None]]()
        self._entries: list[Entry] = []

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._channel.open():
            await self._list()
            try:
                yield
            finally:
                for task in self._relisting:
                    task.cancel()

    async def find(self, call: Call) -> Entry | None:
        """A URI that fits one of its templates."""
        if call.method.startswith("resources/"):
            uri = call.params["uri"]
            for entry in self._entries:
                if entry.kind == "template" and UriTemplate.parse(entry.name).match(uri) is not None:
                    return evolve(entry, kind="resource", name=uri, handler=partial(self._relay, "uri", uri))
        return None

    def _hear(self, method: str, params: JSON) -> bool:
        if method.endswith("/list_changed"):
            with acting_as(None):  # and not for the user whose call has changed the list
                self._relisting.add(task := asyncio.create_task(self._list()))
            task.add_done_callback(self._relisting.discard)
        elif method == "notifications/resources/updated":
            self._bundle.gateway.notify(method, params)
        else:
            return False
        return True

    async def _list(self) -> None:
        entries = []
        for kind, (method, key, naming) in _LISTS.items():
            entries += [self._entry(kind, naming, item) for item in (await self._channel.request(method, {}))[key]]
        self._entries = entries
        self._publish(entries)

    def _entry(self, kind: Any, naming: str, item: JSON) -> Entry:
        info, own = self._bundle.gateway.bundles.installed[self._bundle.key], item[naming]
        name = f"{info.key}_{re.sub(r'[^A-Za-z0-9_-]', '_', own)}" if naming == "name" else own
        handler = partial(self._relay, "name" if naming == "name" else "uri", own)
        common: JSON = {"name": name, "definition": {**item, naming: name}, "handler": handler, "source": info.key}
        if kind != "tool":
            return Entry(kind=kind, read_only=True, **common)
        read_only = item.get("annotations", {}).get("readOnlyHint") is True
        return Tool(read_only=read_only, source_description=info.description, **common)

    async def _relay(self, field: str, own: str, call: Call) -> JSON:
        if call.method in ("resources/subscribe", "resources/unsubscribe"):
            return {}  # the session keeps it
        params = {**call.params, field: own}
        if call.method == "completion/complete":
            params = {**call.params, "ref": {**call.params["ref"], field: own}}
        elif call.method == "tools/call":
            declared = call.entry.definition["inputSchema"].get("properties", ())
            params["arguments"] = call.own_arguments(declared)
        try:
            result: JSON = await self._bundle.run(self._channel.request, call.method, params, call)
        except ProtocolError as error:
            if error.code == METHOD_NOT_FOUND and call.method == "completion/complete":
                return {"completion": {"values": []}}  # KOTA has announced completions on behalf of all
            code = INVALID_PARAMS if error.code == RESOURCE_NOT_FOUND and call.stateless else error.code
            raise ProtocolError(code, call.gateway.secrets.redact(error.message), error.data) from None
        for block in result.get("content", ()) if result.get("isError") else ():
            block |= {"text": call.gateway.secrets.redact(block["text"])} if "text" in block else {}
        return result
