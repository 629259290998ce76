"""For `kota why`: what the toolbox config does to a tool before any rule sees it."""

from collections.abc import Iterator

from kota_core import Rule
from kota_toolbox._config.tool_filters import admitted
from kota_toolbox._routing.workbench import Workbench

_FILE = "workbench-config.json"


def withheld(workbench: Workbench, name: str) -> Iterator[Rule]:
    for server in workbench.config.disabled_entries:
        if name.startswith(f"{server.replace('/', '__', 1)}__"):
            yield Rule(_FILE, "disabled", "off", says=f"switched off in the entry of {server}")
    for run in workbench.servers.values():
        config, tools = run.config, run.offer.items("tools")
        offered = {each for tool in workbench.tools[config.name] for each in (tool.name, *tool.aliases)}
        if name in offered and workbench.config.proxy:
            yield Rule(_FILE, "toolMode", "hidden", says="reached through workbench_use_tool")
        elif name in offered and not workbench.is_open(run):
            yield Rule(_FILE, "autoOpen", "hidden", says=f"in the toolbox {config.toolbox}, which is closed")
        elif name in offered or not name.startswith(config.prefix):
            continue
        elif run.offer.listing is None and not workbench.gateway.gate.is_server_on(config.name):
            yield Rule("context.json", "disabled_servers", "off", says=f"switched off, with the server {config.name}")
        elif name in {config.prefix + tool["name"] for tool in tools} - {
            config.prefix + tool["name"] for tool in admitted(config, tools)
        }:
            key = "toolFilters" if "toolFilters" in config.options else "toolOverrides"
            yield Rule(_FILE, key, "deny", says=f"left out by the entry of {config.name}")
