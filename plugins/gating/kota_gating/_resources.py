"""A ceiling on the size of a list."""

import math

from kota_core import JSON, FilterContext, ToolFilter, Tools
from kota_gating._config import limit
from kota_search import ToolSearch


class ResourceFilter(ToolFilter):
    """Keeps the most relevant tools that fit `max_tools` and `max_tokens`, and always those that reach the rest."""

    name = "ResourceFilter"
    order = 90
    enforces = ("max_tools", "max_tokens")

    def __init__(self, search: ToolSearch) -> None:
        self._search = search
        self._max_tools = self._max_tokens = math.inf

    def configure(self, config: JSON) -> None:
        self._max_tools = limit(config, "max_tools") or math.inf
        self._max_tokens = limit(config, "max_tokens") or math.inf

    async def apply(self, tools: Tools, context: FilterContext) -> Tools:
        max_tools, max_tokens = self._max_tools, self._max_tokens
        if len(tools) <= max_tools and (max_tokens == math.inf or sum(t.tokens for t in tools.values()) <= max_tokens):
            return tools
        candidates = dict(tools)
        if context.query:
            most = int(min(len(tools), max_tools))
            ranking = await self._search.rank(context.query, lambda tool: tool.name in tools, most)
            candidates = {tool.name: tools[tool.name] for tool in ranking.tools} | candidates
        kept = {name for name, tool in tools.items() if tool.essential}
        spent = sum(tools[name].tokens for name in kept)
        for name, tool in candidates.items():
            if len(kept) < max_tools and name not in kept and spent + tool.tokens <= max_tokens:
                kept.add(name)
                spent += tool.tokens
        return {name: tool for name, tool in candidates.items() if name in kept}
