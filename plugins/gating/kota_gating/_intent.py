"""From a query to task types."""

import logging
import re

from kota_core import JSON, FilterContext, ToolFilter, Tools
from kota_gating._config import limit, lists_by_task_type
from kota_gating._keywords import keyword_pattern, normalised
from kota_search import ToolSearch

log = logging.getLogger("kota.gating")

_DEFAULT_RANKED_TOOLS = 10
_MAX_QUERY_CHARACTERS = 10_000


class IntentClassifier(ToolFilter):
    """Finds a query's task types by keyword. With no keyword in it, keeps the tools that rank best for the query."""

    name = "IntentClassifier"
    order = 10
    enforces = ("intent_keywords", "ranked_tools")

    def __init__(self, search: ToolSearch) -> None:
        self._search = search
        self._patterns: dict[str, re.Pattern[str]] = {}
        self._ranked_tools = _DEFAULT_RANKED_TOOLS

    def configure(self, config: JSON) -> None:
        keywords = lists_by_task_type(config, "intent_keywords", '["container", "docker ps"]')
        self._ranked_tools = limit(config, "ranked_tools") or _DEFAULT_RANKED_TOOLS
        self._patterns = {task_type: keyword_pattern(words) for task_type, words in keywords.items()}
        if isinstance(allowlists := config.get("task_type_allowlists") or {}, dict):
            for task_type in keywords.keys() - allowlists.keys():
                log.warning(
                    "filter-config.json: intent_keywords.%s selects no tools. Add it to task_type_allowlists.",
                    task_type,
                )

    def classify(self, query: str) -> list[str]:
        """The task types that have a keyword in the query, in the order of the file."""
        text = normalised(query[:_MAX_QUERY_CHARACTERS])
        return [task_type for task_type, pattern in self._patterns.items() if pattern.search(text)]

    async def apply(self, tools: Tools, context: FilterContext) -> Tools:
        if not context.query or context.query.isspace():
            return tools
        context.task_type = None  # the query wins
        if detected := self.classify(context.query):
            context.detected_task_types, context.classification_method = detected, "intent"
            return tools
        essential = {name: tool for name, tool in tools.items() if tool.essential}
        ranking = await self._search.rank(
            context.query, lambda tool: tool.name in tools and not tool.essential, self._ranked_tools
        )
        return {tool.name: tools[tool.name] for tool in ranking.tools} | essential
