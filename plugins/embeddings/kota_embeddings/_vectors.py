"""The vectors of a catalog: making them, and searching them."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import islice

import numpy as np

from kota_core import Tool
from kota_embeddings._cache import VectorCache
from kota_embeddings._model import Model
from kota_search import Fit, ToolText

_SOURCE_SHARE = 1 / 3
_UNRELATED = 0.1  # a cosine that any two texts reach
_WEAK, _GOOD = 0.25, 0.4
_SAVE_EVERY = 128
_THREADS = min(4, os.cpu_count() or 1)


class Vectors:
    """One for each tool: what it says of itself, drawn toward what its server says."""

    def __init__(self, model: Model, matrix: np.ndarray) -> None:
        self._embed = lru_cache(16)(model.embed)
        self._matrix = matrix / np.linalg.norm(matrix, axis=1, keepdims=True)

    def scores(self, query: str, allowed: Callable[[int], bool], limit: int) -> dict[int, float]:
        # einsum stays on this thread, where a matrix product would wake a pool of them.
        cosines = np.einsum("ij,j->i", self._matrix, self._embed(query))
        best = list(islice(filter(allowed, map(int, np.argsort(-cosines))), limit))
        # Measured from the last candidate, a score falls to nothing where the list is cut.
        floor = max(_UNRELATED, float(cosines[best[-1]])) if len(best) == limit else _UNRELATED
        return {position: float(cosines[position]) - floor for position in best if cosines[position] > floor}

    def fit(self, query: str, positions: Sequence[int]) -> Fit:
        cosine = float(np.einsum("ij,j->i", self._matrix[list(positions)], self._embed(query)).max())
        return "good" if cosine >= _GOOD else "weak" if cosine >= _WEAK else "none"


def embed_catalog(tools: Sequence[Tool], model: Model, cache: VectorCache, stop: threading.Event) -> Vectors | None:
    """None when stopped. What was done until then is in the cache."""
    pairs = [(text.summary(), f"{text.source}: {text.source_description}") for text in map(ToolText.of, tools)]
    wanted = dict.fromkeys(text for pair in pairs for text in pair)
    known = cache.load(wanted)
    missing = [text for text in wanted if text not in known]
    with ThreadPoolExecutor(_THREADS, "kota-embeddings") as pool:
        for start in range(0, len(missing), _SAVE_EVERY):
            batch = missing[start : start + _SAVE_EVERY]
            made = pool.map(lambda text: None if stop.is_set() else model.embed(text), batch)
            fresh = {text: vector for text, vector in zip(batch, made, strict=True) if vector is not None}
            cache.save(fresh)
            known |= fresh
            if stop.is_set():
                return None
    return Vectors(model, np.array([known[own] + _SOURCE_SHARE * known[source] for own, source in pairs]))
