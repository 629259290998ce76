"""Connecting once, to fill the cache and to learn what each view costs."""

import sys

from kota_core import JSON, FilterContext, Gateway, ProtocolError, print_table
from kota_toolbox import Toolboxes

# Around here clients begin to drop tools or to warn of them.
_MANY_TOOLS = 40
APPROVAL_WARNING = (
    "In the search view, approving kota_call approves every tool: the client no longer sees which one runs. "
    "kota_call_readonly runs only read-only tools."
)


async def warm(gateway: Gateway, view: str | None, *, connect: bool) -> JSON:
    """Each server's status, and each view's cost. An unknown `view` is an error."""
    async with gateway:
        await gateway.gate.get_available_tools(FilterContext(view=view or "all"))
        if not connect:
            return {"servers": [], "views": []}
        toolboxes = gateway.service(Toolboxes)
        if count := len(toolboxes.status()):
            print(f"Connecting to {count} server{'s' * (count != 1)} to fill the cache…", file=sys.stderr, flush=True)
        servers, views = await toolboxes.refresh(), []
        for name in dict.fromkeys(["all", "search", view or "all"]):
            try:
                selection = await gateway.gate.get_available_tools(FilterContext(view=name))
            except ProtocolError:  # its plugin is not installed
                continue
            views.append({"view": name, "tools": len(selection.tools), "tokens": selection.metadata["context_size"]})
    return {"servers": servers, "views": views}


def print_costs(costs: JSON) -> None:
    if servers := costs["servers"]:
        rows = [
            (s["name"], s["tools"], s["tokens"], "" if s["state"] == "running" else s["last_error"]) for s in servers
        ]
        print_table(["SERVER", "TOOLS", "TOKENS", "PROBLEM" * any(row[3] for row in rows)], rows)
        print()
    if costs["views"]:
        print_table(["VIEW", "TOOLS", "TOKENS"], [list(view.values()) for view in costs["views"]])
        print()


def search_offer(costs: JSON) -> str | None:
    """The case for the search view, if there is one."""
    views = {view["view"]: view for view in costs["views"]}
    if "search" not in views or views["all"]["tools"] <= _MANY_TOOLS:
        return None
    return (
        f"{views['all']['tools']} tools cost about {views['all']['tokens']:,} tokens in each conversation. "
        f"The search view costs {views['search']['tokens']:,}, and the model finds tools as it needs them."
    )
