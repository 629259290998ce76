"""What the page shows one caller. Gathering it starts no server."""

from collections import Counter

from attrs import frozen

from kota_console._status.calls import RecentCalls, Record
from kota_core import JSON, Caller, FilterContext, Gateway, ProtocolError, Tool
from kota_search import Ranking, ToolSearch
from kota_toolbox import Toolboxes

_SHOWN_CALLS = 25
_RESULTS = 5  # the default of kota_search


@frozen
class Facts:
    servers: list[JSON]
    costs: list[tuple[str, int]]
    """Tokens by server or bundle, the dearest first."""
    views: dict[str, tuple[int, int]]
    """The tools and tokens that each view lists."""
    calls: list[Record]
    query: str
    ranking: Ranking | None


async def gather(gateway: Gateway, calls: RecentCalls, caller: Caller, query: str) -> Facts:
    tools, is_owner = gateway.tools(caller), caller == Caller()

    def is_findable(tool: Tool) -> bool:
        return tool.name in tools and tool.source != "search"

    costs: Counter[str] = Counter()
    for tool in filter(is_findable, tools.values()):
        costs[tool.source] += tool.tokens
    # A server's last words may quote another caller's call.
    servers = [
        {**row, "last_error": gateway.secrets.redact(row["last_error"] or "") if is_owner else ""}
        for row in gateway.service(Toolboxes).status(caller)
    ]
    own = caller.name, caller.user
    seen = [r for r in reversed(calls.records) if is_owner or ((r.caller, r.user) == own and r.tool in tools)]
    views = {}
    for view in ("all", "search"):
        try:
            listed = await gateway.gate.get_available_tools(FilterContext(view=view, caller=caller))
        except ProtocolError:
            continue
        views[view] = len(listed.tools), listed.metadata["context_size"]
    ranking = await gateway.service(ToolSearch).rank(query, is_findable, _RESULTS) if query.strip() else None
    return Facts(servers, costs.most_common(), views, seen[:_SHOWN_CALLS], query, ranking)
