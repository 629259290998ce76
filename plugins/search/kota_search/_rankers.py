"""What a ranker is, and the hook through which a plugin offers one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, Protocol, TypeAlias

from kota_core import Hook, Tool

Fit: TypeAlias = Literal["none", "weak", "good"]
"""How well the best tools answer a query. A ranking alone does not say, since something always comes first."""
BY_FIT: tuple[Fit, ...] = ("none", "weak", "good")


class Index(Protocol):
    """One ranker's knowledge of one catalog. It knows each tool by its position.

    It may also have `fit(query, positions) -> Fit`. Without that, whatever it has scored fits well.
    """

    def scores(self, query: str, allowed: Callable[[int], bool], limit: int) -> Mapping[int, float]:
        """Positive scores, on any scale, for at most `limit` allowed positions. Leave out what is unrelated.

        It runs on a worker thread, perhaps several at once. Raise `KotaError` to sit this search out and say why.
        """
        ...


class Ranker(Protocol):
    """A way to order tools by relevance. Return one from `kota_rankers`; all of them are fused."""

    name: str
    weight: float
    """Its share in the fusion. The lexical ranker has 1."""

    def index(self, tools: Sequence[Tool]) -> Index:
        """Runs on a worker thread, at the first search after a change. That search waits for it."""
        ...


RANKERS = Hook[Ranker]("kota_rankers", Ranker, "Return ways to order tools by relevance.")
