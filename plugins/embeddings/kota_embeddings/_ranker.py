"""The ranker: it builds vectors in the background, and sits searches out until they are there."""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from kota_core import KotaError, Tool
from kota_embeddings._settings import Settings
from kota_search import Fit

if TYPE_CHECKING:
    from kota_embeddings._model import Model
    from kota_embeddings._vectors import Vectors

log = logging.getLogger("kota.embeddings")

_GRACE_SECONDS = 1.0  # enough to read cached vectors, so that a small change never shows in the results
_RETRY_SECONDS = 300


class EmbeddingRanker:
    name = "embeddings"
    weight = 1.0

    def __init__(self, settings: Settings, cache_file: Callable[[], Path]) -> None:
        self._settings = settings
        self._cache_file = cache_file
        self._model: Model | None = None
        self._one_build = threading.Lock()
        self._latest: _Index | None = None

    def index(self, tools: Sequence[Tool]) -> "_Index":
        if self._latest:
            self._latest.stop.set()
        self._latest = _Index(lambda stop: self._build(tools, stop))
        return self._latest

    def close(self) -> None:
        """Stop, and let the model finish the text at hand: native code must not outlive the interpreter."""
        if self._latest:
            self._latest.stop.set()
            self._latest.done.wait(2)

    def _build(self, tools: Sequence[Tool], stop: threading.Event) -> "Vectors | None":
        from kota_embeddings._cache import VectorCache
        from kota_embeddings._vectors import embed_catalog

        with self._one_build:
            if stop.is_set() or not tools:
                return None
            model = self._model = self._model or self._load()
            return embed_catalog(tools, model, VectorCache(self._cache_file(), model), stop)

    def _load(self) -> "Model":
        from kota_embeddings._model import Model

        settings = self._settings
        try:
            return Model(settings.model, settings.weights, download=settings.download)
        except Exception as error:
            reason = error if isinstance(error, KotaError) else type(error).__name__
            log.debug("Loading the model failed", exc_info=error)
            raise KotaError(
                f"the model {settings.model} could not be loaded ({reason}). "
                "Set embeddings.model in kota.toml to a folder that holds it, or let the gateway reach the model hub."
            ) from None


class _Index:
    def __init__(self, build: Callable[[threading.Event], "Vectors | None"]) -> None:
        self.stop = threading.Event()
        self.done = threading.Event()
        self._build = build
        self._vectors: Vectors | None = None
        self._excuse = "its index is still being built."
        self._start()

    def scores(self, query: str, allowed: Callable[[int], bool], limit: int) -> Mapping[int, float]:
        self.done.wait(max(0, self._started + _GRACE_SECONDS - time.monotonic()))
        if self._vectors:
            return self._vectors.scores(query, allowed, limit)
        if self.done.is_set() and time.monotonic() > self._started + _RETRY_SECONDS:
            self._start()
        raise KotaError(self._excuse)

    def fit(self, query: str, positions: Sequence[int]) -> Fit:
        return self._vectors.fit(query, positions) if self._vectors else "none"

    def _start(self) -> None:
        self._started = time.monotonic()
        self.done.clear()
        # A daemon, since a download cannot be interrupted and must not hold up an exit.
        threading.Thread(target=self._run, name="kota-embeddings", daemon=True).start()

    def _run(self) -> None:
        try:
            self._vectors = self._build(self.stop)
        except KotaError as error:
            log.warning("Searching without embeddings: %s", error)
            self._excuse = str(error)
        except Exception:
            log.exception("Embedding the tools failed")
            self._excuse = "it failed to index the tools; see the gateway's log."
        finally:
            self.done.set()
