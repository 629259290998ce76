"""The blocklist of `filter-config.json`."""

from kota_core import JSON, ConfigError, Entry, FilterContext, Forbidden, Gateway, ToolFilter, Tools


class SecurityFilter(ToolFilter):
    """Denies the tools that `blocklist` names, by any of their names. The gate asks it on every route."""

    name = "SecurityFilter"
    order = 0
    denies = True
    says = "on the blocklist"
    enforces = ("blocklist",)

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._blocked: Forbidden | None = None

    def configure(self, config: JSON) -> None:
        names = config.get("blocklist", [])
        if not isinstance(names, list):
            raise ConfigError(
                'blocklist: expected a list of tool names or globs, like ["remove-*"]. Write [] for none.'
            )
        for position, name in enumerate(names):
            if not isinstance(name, str) or not name.strip():
                raise ConfigError(f'blocklist[{position}]: expected a tool name or a glob in quotes, like "remove-*".')
        self._blocked = self._gateway.gate.forbidding(names, f"{self._gateway.home / 'filter-config.json'}: blocklist")

    def apply(self, tools: Tools, context: FilterContext) -> Tools:
        if not (blocked := self._blocked):
            return tools
        return {name: tool for name, tool in tools.items() if not blocked.has(tool)}

    def permits(self, entry: Entry) -> bool:
        return not (entry.kind == "method" and self._blocked and self._blocked.has(entry))
