"""Keeps each ranker's index in step with the catalog, and fuses their scores."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from kota_core import KotaError, Tool
from kota_search._deprecation import successors
from kota_search._rankers import BY_FIT, Fit, Index, Ranker

log = logging.getLogger("kota.search")

_CANDIDATES = 200
_JUDGED = 5
_MAX_QUERY_CHARACTERS = 2000
_FAMILIAR_FACTOR, _DEPRECATED_FACTOR = 1.03, 0.8


class Ranking(NamedTuple):
    """The outcome of a search."""

    tools: list[Tool]
    """Best first. Tools that no ranker relates to the query are left out."""
    notices: list[str]
    """Which rankers took no part, and why."""
    fit: Fit = "good"
    """That of the first few tools, by the ranker that thinks best of them."""


class FusedIndex:
    """Blocking, and safe to use from several threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._catalog: Mapping[str, Tool] | None = None
        self._tools: list[Tool] = []
        self._positions: dict[str, list[int]] = {}
        self._successors: dict[int, int | None] = {}
        self._indexes: dict[int, tuple[Ranker, Index | None]] = {}

    def prepare(self, catalog: Mapping[str, Tool], rankers: Sequence[Ranker]) -> None:
        with self._lock:
            self._follow(catalog, rankers)

    def rank(
        self,
        catalog: Mapping[str, Tool],
        rankers: Sequence[Ranker],
        query: str,
        allowed: Callable[[Tool], bool],
        limit: int,
        is_familiar: Callable[[Tool], bool],
    ) -> Ranking:
        with self._lock:
            self._follow(catalog, rankers)
            tools, positions, indexes = self._tools, self._positions, self._indexes
            replaced = self._successors

        @cache
        def is_allowed(position: int) -> bool:
            return allowed(tools[position])

        query = query.strip()[:_MAX_QUERY_CHARACTERS]
        fused: dict[int, float] = defaultdict(float)
        notices, judges = [], []
        for ranker, index in indexes.values():
            try:
                if index is None:
                    raise KotaError("it failed to index the tools; see the gateway's log.")
                scores = index.scores(query, is_allowed, max(limit, _CANDIDATES))
                kept = {position: score for position, score in scores.items() if score > 0 and is_allowed(position)}
            except KotaError as error:
                notices.append(f"Ranked without {ranker.name}: {error}")
            except Exception:
                log.exception("The ranker %s failed", ranker.name)
                notices.append(f"Ranked without {ranker.name}: it failed; see the gateway's log.")
            else:
                judges += [(ranker, index)] if kept else []
                best = max(kept.values(), default=1)
                for position, score in kept.items():
                    fused[position] += ranker.weight * score / best
        for position in list(fused):
            if is_familiar(tools[position]):
                fused[position] *= _FAMILIAR_FACTOR
        for old in replaced.keys() & fused.keys():
            if (new := replaced[old]) is not None and is_allowed(new):
                fused[new] = max(fused[new], fused[old])
            fused[old] *= _DEPRECATED_FACTOR
        alike = list(filter(is_allowed, positions.get(query.casefold(), ())))
        exact = [position for position in alike if query in (tools[position].name, *tools[position].aliases)]
        named = [position for position in alike if position not in replaced and ("_" in query or "-" in query)]
        named.sort(key=lambda position: not is_familiar(tools[position]))
        order = dict.fromkeys([*exact, *named, *sorted(fused, key=lambda position: (-fused[position], position))])
        fits = [_fit(ranker, index, query, list(order)[:_JUDGED]) for ranker, index in judges]
        fit: Fit = "good" if exact or named else max(fits, key=BY_FIT.index, default="none")
        return Ranking([tools[position] for position in list(order)[:limit]], notices, fit)

    def _follow(self, catalog: Mapping[str, Tool], rankers: Sequence[Ranker]) -> None:
        if catalog is not self._catalog:
            tools = [catalog[name] for name in sorted(catalog)]
            # Opening a toolbox makes new entries that say the same, which is no reason to index again.
            if list(map(_content, tools)) != list(map(_content, self._tools)):
                self._indexes, self._successors = {}, successors(tools)
                self._positions = defaultdict(list)
                for position, tool in enumerate(tools):
                    for name in tool.names:
                        self._positions[name.casefold()].append(position)
            self._catalog, self._tools = catalog, tools
        self._indexes = {id(each): self._indexes.get(id(each)) or (each, _index(each, self._tools)) for each in rankers}


def _content(tool: Tool) -> object:
    return tool.names, tool.definition, tool.source, tool.source_description


def _index(ranker: Ranker, tools: Sequence[Tool]) -> Index | None:
    try:
        return ranker.index(tools)
    except Exception:
        log.exception("The ranker %s failed to index the tools", ranker.name)
        return None


def _fit(ranker: Ranker, index: Index, query: str, positions: list[int]) -> Fit:
    try:
        return BY_FIT[BY_FIT.index(index.fit(query, positions))] if hasattr(index, "fit") else "good"
    except Exception:
        log.exception("The ranker %s failed to judge its tools", ranker.name)
        return "good"
