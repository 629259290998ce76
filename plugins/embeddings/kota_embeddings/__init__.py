"""A ranker for the search plugin that goes by meaning, with a small local model."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from kota_core import Bundle, hookimpl
from kota_embeddings._ranker import EmbeddingRanker
from kota_embeddings._settings import Settings
from kota_search import Ranker

__all__: list[str] = []


@hookimpl
def kota_register(bundle: Bundle) -> None:
    ranker = EmbeddingRanker(bundle.settings(Settings), lambda: bundle.gateway.cache_dir / "embeddings.sqlite3")

    @contextlib.asynccontextmanager
    async def closing() -> AsyncIterator[None]:
        yield
        await asyncio.to_thread(ranker.close)

    bundle.provide(EmbeddingRanker, ranker)
    bundle.add_lifespan(closing)


@hookimpl
def kota_rankers(bundle: Bundle) -> list[Ranker]:
    return [bundle.gateway.service(EmbeddingRanker)]
