"""The view `search`: its three tools, and the pinned ones."""

from typing import Annotated

from attrs import frozen

from kota_core import Bundle, NamePatterns, Tools
from kota_search._calling import calling_tools
from kota_search._finding import OWN_TOOLS, Finder
from kota_search._service import ToolSearch


@frozen
class Settings:
    pinned: Annotated[tuple[str, ...], "Names or globs of tools that the search view lists too."] = ()
    wait: Annotated[float, "Seconds that a search waits for servers to list their tools.", {"minimum": 0}] = 10


def add_search_view(bundle: Bundle, search: ToolSearch) -> None:
    settings = bundle.settings(Settings)
    pinned = NamePatterns(settings.pinned)
    finder = Finder(search, settings.wait)
    bundle.add_lifespan(finder.running)
    bundle.add_tool(finder.kota_search, read_only=True, prefixed=False, listed=False, essential=True)
    for tool in calling_tools(bundle.key):
        bundle.add_entry(tool)

    def select(tools: Tools) -> Tools:
        own = {name: tools[name] for name in OWN_TOOLS if name in tools}
        return own | {name: tool for name, tool in tools.items() if pinned and pinned.matches(tool.names)}

    bundle.add_view("search", select)
    bundle.add_instructions("Most tools are not listed. Find them with kota_search, and run them with kota_call.")
