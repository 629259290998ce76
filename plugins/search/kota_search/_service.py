"""Ranking, as a service to the search view and to other plugins."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import lru_cache

from kota_core import (
    JSON,
    Bundle,
    Call,
    Caller,
    Connection,
    Handler,
    NamePatterns,
    Tool,
    View,
    acting_as,
    current_connection,
    current_user,
)
from kota_search._answers import Detail
from kota_search._rankers import RANKERS, Ranker
from kota_search._ranking import FusedIndex, Ranking
from kota_search._settings import Settings
from kota_search._view import searching_view

_MOST_INDEXES = 16
_MOST_USES = 100_000


class _Uses(set[tuple[str, str]]):
    """A connection's state: the tools that it has called."""


class ToolSearch:
    """Ranks the gateway's known tools. Get it with `gateway.service(ToolSearch)`."""

    def __init__(self, bundle: Bundle, settings: Settings | None = None) -> None:
        self._bundle = bundle
        self._settings = settings or Settings()
        self._owners_index = FusedIndex()
        self._index_for = lru_cache(_MOST_INDEXES)(lambda _names: FusedIndex())
        self._details: dict[str, Detail] = {}
        self._uses: set[tuple[str, str]] = set()

    async def rank(
        self, query: str, allowed: Callable[[Tool], bool], limit: int, *, caller: Caller | None = None
    ) -> Ranking:
        """The best tools of those that `allowed` accepts. It is called on a worker thread, and must check access.

        Of two that rank alike, one that `caller` has used comes first.
        """

        uses = self._uses_of(current_connection())

        def is_familiar(tool: Tool) -> bool:
            return caller is not None and (caller.identity, tool.name) in uses

        return await self._bundle.run(self._index.rank, *self._inputs(), query, allowed, limit, is_familiar)

    def view(self, name: str, runners: Sequence[str], *, detail: Detail) -> View:
        """For `add_view`: `kota_search`, the tools that run what it finds, and the pinned ones."""
        self._details[name] = detail
        return searching_view(runners, NamePatterns(self._settings.pinned, or_all=True))

    def detail_for(self, caller: Caller) -> Detail:
        """What a search gives by default in this caller's view."""
        return self._details.get(caller.endpoint.view if caller.endpoint else "", self._settings.detail)

    def note_use(self, call: Call, proceed: Handler) -> Awaitable[JSON]:
        """The interceptor through which it learns what each caller uses."""
        can_search = not (call.caller.endpoint and call.caller.endpoint.server)
        if can_search and call.method == "tools/call" and len(uses := self._uses_of(call.connection)) < _MOST_USES:
            uses.add((call.caller.identity, call.entry.name))
        return proceed(call)

    def forget(self, user: str) -> None:
        """Drop what it has learned of an erased user."""
        self._uses -= {use for use in self._uses.copy() if use[0].partition("\n")[2] == user}

    async def prepare(self) -> None:
        """Index the catalog now, which a search would otherwise do first."""
        await self._bundle.run(self._index.prepare, *self._inputs())

    @property
    def _index(self) -> FusedIndex:
        """Users who have the same tools share one, so that it is not built again for each in turn."""
        if current_user() is None:
            # A connection with servers of its own has its own tools too.
            own = current_connection()
            return own.state(FusedIndex) if own and own.has_own_servers else self._owners_index
        names = self._bundle.gateway.catalog.keys()
        with acting_as(None):
            is_as_owners = names == self._bundle.gateway.catalog.keys()
        return self._owners_index if is_as_owners else self._index_for(frozenset(names))

    def _uses_of(self, connection: Connection | None) -> set[tuple[str, str]]:
        return connection.state(_Uses) if connection and connection.has_own_servers else self._uses

    def _inputs(self) -> tuple[Mapping[str, Tool], list[Ranker]]:
        gateway = self._bundle.gateway
        return gateway.catalog, gateway.collect(RANKERS)
