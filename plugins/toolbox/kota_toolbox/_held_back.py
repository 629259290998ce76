"""The tools that a server offers and no client gets, each with why."""

from collections.abc import Iterator

from kota_core import JSON, FilterContext
from kota_toolbox._config.tool_filters import admitted, held_back
from kota_toolbox._routing.workbench import Workbench


def held_back_tools(workbench: Workbench, name: str) -> list[JSON]:
    """None are named of a server that is off as a whole."""
    if name not in workbench.servers or not workbench.gateway.gate.is_server_on(name):
        return []
    return [{"tool": tool, "reason": reason} for tool, reason in sorted(_reasons(workbench, name))]


def _reasons(workbench: Workbench, name: str) -> Iterator[tuple[str, str]]:
    server, gate = workbench.servers[name], workbench.gateway.gate
    config, offered = server.config, server.offer.items("tools")
    slips = dict(held_back(config, offered))
    for own in {tool["name"] for tool in offered} - {tool["name"] for tool in admitted(config, offered)}:
        reason = f"held back until you correct {slips[own]}" if own in slips else "left out by its toolFilters"
        yield config.prefix + own, reason
    for tool in workbench.tools.get(name, ()):
        if not gate.permits(tool):
            rule = gate.decide(tool, FilterContext()).reasons[0]
            yield tool.name, f"{rule.says}; see `kota enable`" if rule.then == "off" else rule.says
