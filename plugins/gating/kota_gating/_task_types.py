"""From task types to tools."""

from kota_core import JSON, FilterContext, KotaError, NamePatterns, Tool, ToolFilter, Tools
from kota_gating._config import lists_by_task_type


class TaskTypeFilter(ToolFilter):
    """Keeps the tools on the allowlists of the request's task types, in the allowlists' order."""

    name = "TaskTypeFilter"
    order = 20
    enforces = ("task_type_allowlists",)

    def __init__(self) -> None:
        self._allowlists: dict[str, list[str]] = {}

    def configure(self, config: JSON) -> None:
        self._allowlists = lists_by_task_type(config, "task_type_allowlists", '["get-logs", "docker__*"]')

    def apply(self, tools: Tools, context: FilterContext) -> Tools:
        if context.task_type and not context.detected_task_types:
            context.detected_task_types, context.classification_method = self._named(context.task_type), "explicit"
        allowlists = [self._allowlists[each] for each in context.detected_task_types if each in self._allowlists]
        if not allowlists:
            return tools
        kept: dict[str, Tool] = {}
        for globs in (NamePatterns(allowlist, or_all=True) for allowlist in allowlists):
            allowed = [tool for tool in tools.values() if globs.matches(tool.names)]
            in_order = (NamePatterns([glob]) for glob in globs.named)
            kept |= {tool.name: tool for glob in in_order for tool in allowed if glob.matches(tool.names)}
        if context.view != "all":  # a view is of no use without its own tools
            kept.update((name, tool) for name, tool in tools.items() if tool.essential)
        return kept

    def _named(self, task_type: str) -> list[str]:
        names = [task_type] if task_type in self._allowlists else [name.strip() for name in task_type.split(",")]
        for name in names:
            if name not in self._allowlists:
                known = ", ".join(self._allowlists) or "none; add them to task_type_allowlists in filter-config.json"
                raise KotaError(f"Unknown task_type: {name[:80]}. Known task types: {known}.")
        return list(dict.fromkeys(names))
