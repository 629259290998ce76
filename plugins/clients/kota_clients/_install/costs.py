"""Connecting once, to fill the cache and to learn the tools and what each view costs."""

import sys
from collections.abc import Collection

from attrs import Factory, define

from kota_clients._clients import Client
from kota_clients._output import count, say
from kota_core import JSON, Caller, Endpoint, FilterContext, Gateway, ProtocolError, Tool, estimate_tokens, print_table
from kota_toolbox import Toolboxes

# Around here clients begin to drop tools or to warn of them.
_MANY_TOOLS = 40
_RUN_OTHER_TOOLS = ("kota_call", "kota_call_readonly", "kota_run", "kota_run_readonly", "workbench_use_tool")
APPROVAL_WARNING = (
    "In the search view, approving kota_call approves every tool: the client no longer sees which one runs. "
    "kota_call_readonly runs only read-only tools."
)


@define
class Offer:
    """What KOTA would show a client."""

    servers: list[JSON] = Factory(list)
    """Each server's status, if they were connected to."""
    views: dict[str, list[Tool]] = Factory(dict)
    names: dict[str, dict[str, str]] = Factory(dict)
    """For each server whose tools are known: the name that clients see, by the tool's own name."""
    instructions: dict[str, str] = Factory(dict)
    """By view."""
    has_closed_toolboxes: bool = False

    def indirect_route(self, view: str) -> str | None:
        """A tool of this view that runs others, out of the sight of a client's rules."""
        return next((tool.name for tool in self.views[view] if tool.name in _RUN_OTHER_TOOLS), None)

    def costs(self, client: Client, without: Collection[str]) -> list[JSON]:
        rows = []
        for view, listed in self.views.items() if self.servers else ():
            tools = [tool for tool in listed if tool.source not in without]
            definitions, instructions = sum(tool.tokens for tool in tools), estimate_tokens(self.instructions[view])
            tokens = up_front = definitions + instructions
            if client.like == "claude-code" and view == "all":
                up_front = estimate_tokens([f"mcp__kota__{tool.name}" for tool in tools]) + instructions
            elif client.like == "codex":  # it adds the instructions to each tool, and shows their first line ahead
                tokens = definitions + instructions * len(tools)
                up_front = estimate_tokens(self.instructions[view].partition("\n")[0])
            rows.append({"view": view, "tools": len(tools), "tokens": tokens, "tokens_up_front": up_front})
        return rows


async def learn_offer(gateway: Gateway, view: str | None, *, connect: bool) -> Offer:
    """Without `connect`, only the cache is read. An unknown `view` is an error."""
    offer = Offer()
    async with gateway:
        await gateway.gate.get_available_tools(FilterContext(view=view or "all"))
        toolboxes = gateway.service(Toolboxes)
        if connect and (number := len(toolboxes.status())):
            print(f"Connecting to {count(number, 'server')} to fill the cache…", file=sys.stderr, flush=True)
            offer.servers = await toolboxes.refresh()
        offer.has_closed_toolboxes = not all(row["open"] for row in toolboxes.status())
        offer.names = {row["name"]: {} for row in toolboxes.status() if row["tools"] is not None}
        for tool in gateway.catalog.values():
            if tool.original_name and tool.source in offer.names:
                offer.names[tool.source][tool.original_name] = tool.name
        for name in dict.fromkeys(["all", "search", view or "all"]):
            try:
                selection = await gateway.gate.get_available_tools(FilterContext(view=name))
            except ProtocolError:  # its plugin is not installed
                continue
            offer.views[name] = list(selection.tools.values())
            offer.instructions[name] = gateway.gate.instructions(selection.tools, Caller(endpoint=Endpoint(view=name)))
    return offer


def print_costs(servers: list[JSON], views: list[JSON], client: Client) -> None:
    if servers:
        rows = [
            (s["name"], s["tools"], s["tokens"], "" if s["state"] == "running" else s["last_error"]) for s in servers
        ]
        print_table(["SERVER", "TOOLS", "TOKENS", "PROBLEM" * any(row[3] for row in rows)], rows)
        print()
    if views:
        print_table(["VIEW", "TOOLS", "TOKENS", "IN EACH CONVERSATION"], [list(view.values()) for view in views])
        if client.defers_tools:
            say(f"{client.title} has a search of its own, and loads a tool's definition only when it is needed.")
        print()


def search_offer(costs: list[JSON], client: Client) -> str | None:
    """The case for the search view, if there is one."""
    views = {view["view"]: view for view in costs}
    if client.defers_tools or "search" not in views or views["all"]["tools"] <= _MANY_TOOLS:
        return None
    return (
        f"{views['all']['tools']} tools cost about {views['all']['tokens']:,} tokens in each conversation. "
        f"The search view costs {views['search']['tokens']:,}, and the model finds tools as it needs them."
    )
