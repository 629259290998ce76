"""Small catalogs for the tests of search and gating, served by a plugin that is not installed."""

import json

import kota_core

TEXT = {"type": "string"}
DOCKER = {
    "list-containers": "List all Docker containers.",
    "get-logs": "Retrieve the latest logs of a container.",
    "remove-container": "Delete a container for good.",
    "list-volumes": "List the storage volumes.",
    "create-network": "Create a bridge network.",
    "deploy-compose": "Deploy a Compose stack.",
}


def tool(name, description="", *, source="test", properties=None, required=(), answer=None, extra=None, **flags):
    """A tool that gives `answer`, or else tells its name and arguments."""

    async def handle(call):
        if isinstance(answer, Exception):
            raise answer
        told = {"tool": name, "arguments": call.arguments}
        return answer or {"content": [{"type": "text", "text": json.dumps(told)}], "structuredContent": told}

    schema = {"type": "object", "properties": properties or {}, "required": list(required)}
    definition = {"name": name, "description": description, "inputSchema": schema, **(extra or {})}
    return kota_core.Tool(name=name, definition=definition, handler=handle, source=source, **flags)


def docker_tools():
    return [tool(name, description, source="docker") for name, description in DOCKER.items()]


class Catalog:
    """A plugin with these tools. `replace` changes them while the gateway runs."""

    def __init__(self, *tools):
        self._tools = tools

    @kota_core.hookimpl
    def kota_register(self, bundle):
        self._bundle = bundle
        bundle.publish("tools", self._tools)

    async def replace(self, *tools):
        self._bundle.publish("tools", tools)


def found(gateway, query, **options):
    return [each["name"] for each in gateway.call("kota_search", query=query, **options)["tools"]]


def write_filters(home, **config):
    (home / "filter-config.json").write_text(json.dumps(config))
