"""Ranking, as a service to the search view and to other plugins."""

from collections.abc import Callable, Mapping

from kota_core import Bundle, Tool
from kota_search._rankers import RANKERS, Ranker
from kota_search._ranking import FusedIndex, Ranking


class ToolSearch:
    """Ranks the gateway's known tools. Get it with `gateway.service(ToolSearch)`."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._index = FusedIndex()

    async def rank(self, query: str, allowed: Callable[[Tool], bool], limit: int) -> Ranking:
        """The best tools of those that `allowed` accepts. It is called on a worker thread, and must check access."""
        return await self._bundle.run(self._index.rank, *self._inputs(), query, allowed, limit)

    async def prepare(self) -> None:
        """Index the catalog now, which a search would otherwise do first."""
        await self._bundle.run(self._index.prepare, *self._inputs())

    def _inputs(self) -> tuple[Mapping[str, Tool], list[Ranker]]:
        gateway = self._bundle.gateway
        return gateway.catalog, gateway.collect(RANKERS)
