"""The search view, and the ranking of tools by relevance."""

from collections.abc import Sequence

from kota_core import Bundle, Hook, Tool, hookimpl
from kota_search._rankers import RANKERS, Index, Ranker
from kota_search._ranking import Ranking
from kota_search._service import ToolSearch
from kota_search._text import ToolText
from kota_search._view import add_search_view

__all__ = ["Index", "Ranker", "Ranking", "ToolSearch", "ToolText"]


class _LexicalRanker:
    name = "lexical"
    weight = 1.0

    def index(self, tools: Sequence[Tool]) -> Index:
        from kota_search._lexical import LexicalIndex

        return LexicalIndex([ToolText.of(tool) for tool in tools])


@hookimpl
def kota_register(bundle: Bundle) -> None:
    search = ToolSearch(bundle)
    bundle.provide(ToolSearch, search)
    add_search_view(bundle, search)


@hookimpl
def kota_hookspecs() -> list[Hook[Ranker]]:
    return [RANKERS]


@hookimpl
def kota_rankers() -> list[Ranker]:
    return [_LexicalRanker()]
