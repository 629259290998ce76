"""The `workbench_*` tools."""

import asyncio
from typing import Annotated

from kota_core import JSON, Bundle, Call, NotConnected, ProtocolError, Refusal, Tool, ToolError, did_you_mean
from kota_core.wire import INVALID_PARAMS
from kota_toolbox._routing.benches import Benches
from kota_toolbox._routing.source import FIRST_LIST_SECONDS
from kota_toolbox._upstream.server import Server

# Below the minute after which clients give up on a call. A server that takes longer joins when it is ready.
OPEN_SECONDS = 25

_USE_TOOL: JSON = {
    "name": "workbench_use_tool",
    "description": "Call a tool of a toolbox. workbench_open_toolbox gives the tools and their arguments.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "toolbox_name": {"type": "string"},
            "tool_name": {"type": "string"},
            "arguments": {"type": "object", "description": "The tool's own arguments."},
        },
        "required": ["toolbox_name", "tool_name"],
    },
    "annotations": {"readOnlyHint": False, "destructiveHint": True},
}


class MetaTools:
    def __init__(self, bundle: Bundle, benches: Benches) -> None:
        self._bundle = bundle
        self._benches = benches
        bundle.add_tool(self.workbench_list_toolboxes, prefixed=False, essential=True, read_only=True, open_world=False)
        bundle.add_tool(self.workbench_open_toolbox, prefixed=False, essential=True, destructive=False, idempotent=True)
        self._use_tool = Tool(
            name=_USE_TOOL["name"], definition=_USE_TOOL, handler=self._use, source=bundle.key, essential=True
        )

    def set_mode(self, *, proxy: bool) -> None:
        self._bundle.publish("proxy mode", [self._use_tool] if proxy else [])

    async def workbench_list_toolboxes(self, call: Call) -> JSON:
        """List the toolboxes: groups of further tools. Use it when no listed tool fits the task."""
        workbench, rows = self._benches.of(call.caller), []
        for name in await self._visible(call):
            servers = [server for server in self._usable_servers(call, name) if not server.config.error]
            unknown = [server for server in servers if server.offer.listing is None]
            known = not unknown or (len(unknown) < len(servers) and all(server.failures for server in unknown))
            count = len(self._for_model(call, servers)) if known else None
            description = workbench.config.toolboxes[name].description
            rows.append(
                {"name": name, "description": description, "tool_count": count, "is_open": name in workbench.opened}
            )
        return {"toolboxes": rows, "total_count": len(rows), "open_count": sum(row["is_open"] is True for row in rows)}

    async def workbench_open_toolbox(
        self, call: Call, toolbox_name: Annotated[str, "A name from workbench_list_toolboxes."]
    ) -> JSON:
        """Open a toolbox to use its tools. It stays open; opening it again is harmless."""
        workbench, servers = self._benches.of(call.caller), await self._servers(call, toolbox_name)
        description = workbench.config.toolboxes[toolbox_name].description
        workbench.mark_open(toolbox_name)
        starts = {server: asyncio.create_task(workbench.bring_up_to_date([server], call)) for server in servers}
        try:
            if starts:
                await asyncio.wait(starts.values(), timeout=OPEN_SECONDS)
        finally:
            late = [server for server, start in starts.items() if start.cancel()]
        errors = {
            server: start.result()[0] for server, start in starts.items() if server not in late and start.result()
        }
        errors |= {server: str(server.error("is still starting. Open the toolbox again shortly.")) for server in late}
        connected = [server for server in servers if server not in errors]
        result: JSON = {"toolbox": toolbox_name, "description": description, "servers_connected": len(connected)}
        offering = [server for server in servers if server in connected or server.missing]
        tools = [(server, tool) for server in offering for tool in self._for_model(call, [server])]
        if workbench.config.proxy:
            result["tools"] = [_row(server, tool) for server, tool in tools]
        else:
            result["tools_registered"] = len(tools)
        if errors:
            result["servers_failed"] = [{"server": each.config.server, "error": text} for each, text in errors.items()]
        instructions = {server.config.server: server.instructions for server in connected}
        if any(instructions.values()):
            result["instructions"] = {server: text for server, text in instructions.items() if text}
        return result

    async def _use(self, call: Call) -> JSON:
        for key in ("toolbox_name", "tool_name"):
            if not isinstance(call.arguments.get(key), str):
                raise ToolError(f"Wrong arguments for {call.entry.name}. {key}: is missing; expected a string.")
        toolbox, name = call.arguments["toolbox_name"], call.arguments["tool_name"]
        arguments, servers = call.inner_arguments("toolbox_name", "tool_name"), await self._servers(call, toolbox)
        matches, failures = self._named(call, servers, name), []
        # A bare name is unambiguous only once every server of the toolbox is known.
        unsure = not matches or (matches[0].own_name == name != matches[0].name)
        if unsure and (unasked := [s for s in servers if not matches or not (s.offer.listing or s.failures)]):
            failures = await self._benches.of(call.caller).bring_up_to_date(unasked, call)
            matches = self._named(call, servers, name)
        if len(matches) > 1:
            raise ToolError(f"Several servers have {name}. Use one of: {', '.join(tool.name for tool in matches)}.")
        if not matches:
            for server in (each for each in servers if each.missing):
                raise NotConnected(server.missing)
            hint = did_you_mean(name, [tool.name for tool in self._for_model(call, servers)])
            kind = ToolError if failures else Refusal
            raise kind("\n".join([f"Unknown or blocked tool in {toolbox}: {name[:200]}.{hint}", *failures]))
        if (winner := call.gateway.catalog.get(matches[0].name)) and winner.source != matches[0].source:
            raise ProtocolError(
                INVALID_PARAMS, f"{winner.source} has a tool of the same name. Give the server a prefix."
            )
        return await call.forward(matches[0].name, arguments)

    def _named(self, call: Call, servers: list[Server], name: str) -> list[Tool]:
        exact, loose = [], []
        for server in servers:
            for tool in self._benches.of(call.caller).tools.get(server.config.name, ()):
                if name == tool.name or name in tool.aliases:
                    exact.append(tool)
                elif name.endswith(own := tool.own_name) and name in (own, f"{server.config.server}__{own}"):
                    loose.append(tool)
        return [
            tool for tool in exact or loose if tool.is_for("model") and call.gateway.gate.permits(tool, call.caller)
        ]

    def _for_model(self, call: Call, servers: list[Server]) -> list[Tool]:
        permitted = self._benches.of(call.caller).permitted_tools(servers, call.caller)
        return [tool for tool in permitted if tool.is_for("model")]

    async def _visible(self, call: Call) -> list[str]:
        """A scoped caller sees only where it may use something, and that cannot be told of an unknown server."""
        workbench = self._benches.of(call.caller)
        if is_scoped := call.caller.permits is not None:
            await call.gateway.discover(FIRST_LIST_SECONDS, call.caller)
        toolboxes = workbench.config.toolboxes.items()
        return [name for name, box in toolboxes if self._usable_servers(call, name) or not (box.servers or is_scoped)]

    async def _servers(self, call: Call, toolbox: str) -> list[Server]:
        if toolbox not in (names := await self._visible(call)):
            known = f"The toolboxes are: {', '.join(names)}." if names else "None is configured."
            raise ToolError(f"There is no toolbox named {toolbox[:80]}.{did_you_mean(toolbox, names)} {known}")
        return self._usable_servers(call, toolbox)

    def _usable_servers(self, call: Call, toolbox: str) -> list[Server]:
        workbench = self._benches.of(call.caller)
        return workbench.usable_servers(workbench.servers_of(toolbox), call.caller)


def _row(server: Server, tool: Tool) -> JSON:
    origin = {"source_server": server.config.server, "toolbox_name": server.config.toolbox}
    return {"description": "", **tool.definition, **origin}
