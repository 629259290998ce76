"""The search view, and the ranking of tools by relevance."""

from collections.abc import Callable, Sequence

from kota_core import Bundle, Hook, Tool, hookimpl
from kota_search._arguments import advice_after_failure
from kota_search._calling import calling_tools
from kota_search._finding import Finder
from kota_search._rankers import RANKERS, Fit, Index, Ranker
from kota_search._ranking import Ranking
from kota_search._service import ToolSearch
from kota_search._settings import Settings
from kota_search._text import ToolText

__all__ = ["Fit", "Index", "Ranker", "Ranking", "ToolSearch", "ToolText", "advice_after_failure"]


class _LexicalRanker:
    name = "lexical"
    weight = 1.0

    def index(self, tools: Sequence[Tool]) -> Index:
        from kota_search._lexical import LexicalIndex

        return LexicalIndex([ToolText.of(tool) for tool in tools])


@hookimpl
def kota_register(bundle: Bundle) -> None:
    settings = bundle.settings(Settings)
    search = ToolSearch(bundle, settings)
    bundle.provide(ToolSearch, search)
    finder, runners = Finder(search, settings.wait), calling_tools(bundle.key)
    bundle.add_lifespan(finder.running)
    bundle.add_interceptor(search.note_use, phase="run")
    bundle.add_tool(finder.kota_search, read_only=True, prefixed=False, listed=False, essential=True)
    for tool in runners:
        bundle.add_entry(tool)
    bundle.add_view("search", search.view("search", [tool.name for tool in runners], detail=settings.detail))
    bundle.add_instructions("Most tools are not listed. Find them with kota_search, and run them with kota_call.")


@hookimpl
def kota_hookspecs() -> list[Hook[Ranker]]:
    return [RANKERS]


@hookimpl
def kota_forget_user(bundle: Bundle) -> list[Callable[[str], object]]:
    return [bundle.gateway.service(ToolSearch).forget]


@hookimpl
def kota_rankers() -> list[Ranker]:
    return [_LexicalRanker()]
