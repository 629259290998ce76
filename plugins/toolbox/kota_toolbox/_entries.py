"""A server's listing as catalog entries, whose handlers translate names on the way in and URIs on the way out."""

from collections.abc import Callable
from functools import partial

from kota_core import JSON, Call, Entry, Tool
from kota_toolbox._names import exposed_name
from kota_toolbox._relay import relay
from kota_toolbox._server import Server
from kota_toolbox._tasks import Tasks
from kota_toolbox._uris import Uris, with_app_uris

_FRESH_SECONDS = 60


class Entries:
    def __init__(self, name_limit: int, on_use: Callable[[Server, Call], None]) -> None:
        self.uris = Uris()
        self.tasks = Tasks(self.uris)
        self._name_limit = name_limit
        self._on_use = on_use

    def tools(self, server: Server, description: str, *, listed: bool) -> list[Tool]:
        config, expose = server.config, partial(self.uris.expose, server)
        trusted = config.options.get("trustAnnotations", "url" not in config.options)
        tools = []
        for tool in server.offer.items("tools"):
            if config._admits(own := tool["name"]):
                name = exposed_name(config.prefix, own, self._name_limit)
                needs_task = tool.get("execution", {}).get("taskSupport") == "required"
                tools.append(
                    Tool(
                        name=name,
                        definition={**with_app_uris(tool, expose), "name": name},
                        handler=partial(self._call_tool, server, own, needs_task),
                        source=config.name,
                        source_description=description,
                        aliases=() if name == config.prefix + own else (config.prefix + own,),
                        original_name=own,
                        listed=listed,
                        read_only=trusted and tool.get("annotations", {}).get("readOnlyHint") is True,
                    )
                )
        return tools

    def unlisted_tool(self, server: Server, name: str) -> Tool:
        definition, handler = (
            {"name": name, "inputSchema": {"type": "object"}},
            partial(self._call_tool, server, name, False),
        )
        return Tool(
            name=name,
            original_name=name,
            definition=definition,
            handler=handler,
            source=server.config.name,
            listed=False,
        )

    def others(self, server: Server, *, listed: bool) -> list[Entry]:
        """Its prompts, resources and templates."""
        entry = partial(Entry, source=server.config.name, listed=listed, read_only=True)
        entries = []
        for prompt in server.offer.items("prompts"):
            own, prefix = prompt["name"], server.config.prefix
            name, handler = exposed_name(prefix, own, self._name_limit), partial(self._relay, server, "name", own)
            definition = {**prompt, "name": name}
            entries.append(
                entry(
                    kind="prompt",
                    name=name,
                    definition=definition,
                    handler=handler,
                    aliases=(prefix + own,),
                    original_name=own,
                )
            )
        for template in server.offer.items("resourceTemplates"):
            name = self.uris.expose_template(server, own := template["uriTemplate"])
            definition, handler = {**template, "uriTemplate": name}, partial(self._relay, server, "uri", own)
            entries.append(entry(kind="template", name=name, definition=definition, handler=handler, original_name=own))
        for resource in server.offer.items("resources"):
            uri = self.uris.expose(server, resource["uri"])
            entries.append(self.resource(server, resource["uri"], {**resource, "uri": uri}, listed=listed))
        return entries

    def resource(self, server: Server, own: str, definition: JSON, *, listed: bool = False) -> Entry:
        return Entry(
            kind="resource",
            name=definition["uri"],
            definition=definition,
            handler=partial(self._relay, server, "uri", own),
            source=server.config.name,
            original_name=own,
            listed=listed,
            read_only=True,
        )

    async def _call_tool(self, server: Server, own: str, needs_task: bool, call: Call) -> JSON:
        self._on_use(server, call)
        server.offer.refresh_if_older("tools", _FRESH_SECONDS)
        result = await relay(server, call, {**call.params, "name": own}, needs_task=needs_task)
        self.uris.expose_in_result(server, result)
        if "task" in result or "taskId" in result:
            self.tasks.record(server, call, result)
        return result

    async def _relay(self, server: Server, field: str, own: str, call: Call) -> JSON:
        if call.method == "resources/unsubscribe":
            await server.subscriptions.remove(own)
            return {}
        if call.method == "completion/complete":
            if server.offer.capability("completions") is None:
                return {"completion": {"values": []}}  # KOTA has announced completions on behalf of all
            return await relay(server, call, {**call.params, "ref": {**call.params["ref"], field: own}})
        result = await relay(server, call, {**call.params, field: own})
        self.uris.expose_in_result(server, result)
        self.uris.expose_in_contents(server, result, own, call.entry.name)
        return result
