"""One server alone, as if its client were connected to it directly. Implements `Front`."""

import asyncio

from kota_core import JSON, Call, Entry, KotaError, ProtocolError, wire
from kota_toolbox._config.servers import pick_one
from kota_toolbox._routing import skills, unknown_methods
from kota_toolbox._routing.benches import Benches
from kota_toolbox._routing.entries import CONNECT, RESOURCE_METHODS
from kota_toolbox._routing.tasks import TASK_METHODS
from kota_toolbox._routing.workbench import Workbench
from kota_toolbox._upstream import eras
from kota_toolbox._upstream.listing import LISTS
from kota_toolbox._upstream.persona import standing_in_for
from kota_toolbox._upstream.server import Server

_INTRODUCTIONS = ("initialize", "server/discover")
# A server that was started only to be listed stays for a first call that follows at once.
_UNUSED_SECONDS = 5
_UNKNOWN: JSON = {"capabilities": {"tools": {"listChanged": True}}}  # of a server that has been off from the start
_KINDS = {"tools/call": "tool", "prompts/get": "prompt", "ref/prompt": "prompt", "ref/resource": "template"}


class Alone:
    def __init__(self, benches: Benches) -> None:
        self._benches = benches

    async def introduce(self, call: Call) -> JSON:
        server = await self._known(self._server(call), call)
        listing = server.offer.listing or _UNKNOWN
        capabilities = eras.capabilities_for(listing["capabilities"], stateless=call.stateless)
        is_on = call.gateway.gate.is_server_on(server.config.name, call.caller)
        said = {"instructions": text} if is_on and (text := server.instructions) else {}
        unnamed = {"name": server.config.server, "version": "0"}
        known = {"serverInfo": listing.get("serverInfo") or unnamed, "capabilities": capabilities, **said}
        is_own_run = call.method == "initialize" and server.host.direct is not None
        if is_own_run and listing.get("protocolVersion") in wire.HANDSHAKE_VERSIONS:
            known["protocolVersion"] = listing["protocolVersion"]
        return server.offer.unknown_fields("hello") | known

    def list_fields(self, call: Call) -> JSON:
        if call.caller.permits is not None:  # they may speak of items that are not for this caller
            return {}
        return self._server(call).offer.unknown_fields(next(key for key in LISTS if LISTS[key][0] == call.method))

    async def entries(self, call: Call) -> list[Entry]:
        server = await self._known(self._server(call), call)
        key, capability = next((key, kind) for key, (method, kind, _) in LISTS.items() if method == call.method)
        if key != "tools" and server.offer.capability(capability) is None:
            raise ProtocolError(wire.METHOD_NOT_FOUND, "Method not found")
        if not call.gateway.gate.is_server_on(server.config.name, call.caller):
            return []
        self._benches.of(call.caller).start_ahead(call)
        await self._benches.of(call.caller).refresh_for_list([server], key)
        return list(self._entries_of(server, call).values())

    async def find(self, call: Call) -> Entry | None:
        own_bench = self._benches.of(call.caller)
        workbench = own_bench.host_of(server := self._server(call, own_bench))
        if not call.gateway.gate.is_server_on(name := server.config.name, call.caller):
            raise ProtocolError(
                wire.INVALID_PARAMS, f"The server {name} is disabled. `kota enable {name}` switches it on."
            )
        if call.method in TASK_METHODS:
            return workbench.entries.tasks.find(call)
        if call.method == "skills/list":
            return skills.list_alone(workbench, server)
        params = call.params
        reference = params["ref"] if call.method == "completion/complete" else None
        kind = (
            "resource"
            if call.method in RESOURCE_METHODS
            else _KINDS.get(reference["type"] if reference else call.method)
        )
        if kind is None:
            return unknown_methods.entry_for(workbench, await self._known(server, call), call)
        field = "name" if kind in ("tool", "prompt") else "uri"
        own = (reference or params)[field]
        entry = _named_in(workbench, server).get((kind, own))
        if entry is None and (field == "name" or server.offer.listing is None):
            for failure in await workbench.bring_up_to_date([server], call):
                if not (server.missing and kind == "tool"):
                    raise _refusal(failure, call)
            entry = self._entries_of(server, call).get((kind, own))
        if entry is None and kind == "tool" and server.user is not None and (server.missing or own == CONNECT):
            entry = workbench.entries.stand_in(server, own, alone=True)
        if entry is None and field == "uri":
            entry = workbench.entries.resource(server, own, {"uri": own}, alone=True)
        elif entry is None and kind == "tool" and workbench.judges_unlisted_names(server, call.caller):
            entry = workbench.entries.unlisted_tool(server, own, alone=True)
        if entry and not reference:
            call.params = {**params, field: entry.name}
        return entry

    def _server(self, call: Call, workbench: Workbench | None = None) -> Server:
        workbench, endpoint = workbench or self._benches.of(call.caller), call.caller.endpoint
        if workbench.only_server and (call.method in _INTRODUCTIONS or workbench.persona.capabilities is None):
            workbench.take_persona(standing_in_for(call))
        workbench.note_client(call)
        name = workbench.only_server or (endpoint.server if endpoint else None) or ""
        server = workbench.servers.get(name)
        if server is None or call.caller.permits is not None or call.caller.user is not None:
            # A scoped caller must not learn which other servers there are.
            usable = [each for each in workbench.servers.values() if self._may_know(each, call)]
            try:
                server = workbench.servers[pick_one([each.config for each in usable], name[:200]).name]
            except KotaError as error:
                raise ProtocolError(wire.INVALID_PARAMS, str(error)) from None
        workbench.host_of(server).served_alone.add(server.config.name)
        return server

    def _may_know(self, server: Server, call: Call) -> bool:
        if call.caller.user is not None and not server.config.is_for_users:
            return False
        if (permits := call.caller.permits) is None:
            return True
        if server.offer.listing is None:  # only its lists can tell
            return bool(call.caller.endpoint and call.caller.endpoint.reaches_server(server.config.name))
        return any(map(permits, self._entries_of(server, call).values()))

    async def _known(self, server: Server, call: Call) -> Server:
        if server.config.is_elsewhere:
            return server
        if server.offer.listing is None and call.gateway.gate.is_server_on(server.config.name, call.caller):
            for failure in await self._benches.of(call.caller).bring_up_to_date([server], call):
                # A user who may connect it is given the tool that does so.
                offered = self._entries_of(server, call).values() if server.missing else ()
                if not any(call.gateway.gate.permits(entry, call.caller) for entry in offered):
                    raise _refusal(failure, call)
            server.spawn(_rest_if_unused(server))
            return self._server(call) if call.caller.permits else server
        return server

    def _entries_of(self, server: Server, call: Call) -> dict[tuple[str, str], Entry]:
        return _named_in(self._benches.of(call.caller).host_of(server), server)


def _named_in(host: Workbench, server: Server) -> dict[tuple[str, str], Entry]:
    """By kind and own name. They are made anew when the catalog's are."""
    published, named = host.tools.get(name := server.config.name), host.named_alone
    if name not in named or named[name][0] is not published:
        make = host.entries
        entries = [*make.tools(server, "", listed=True, alone=True), *make.others(server, listed=True, alone=True)]
        named[name] = published, {(each.kind, each.own_name): each for each in entries}
    return named[name][1]


def _refusal(failure: str, call: Call) -> KotaError:
    if call.caller.permits is not None:
        return ProtocolError(wire.INVALID_PARAMS, "There is no such server, or it cannot start.")
    return KotaError(failure)


async def _rest_if_unused(server: Server) -> None:
    await asyncio.sleep(_UNUSED_SECONDS)
    if not server.calls and not server.last_used and not server.offer.may_push:
        server.rest("it was started only to list its tools.")
