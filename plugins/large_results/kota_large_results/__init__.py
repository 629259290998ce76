"""Stores tool results that are over a token budget, and gives the model a preview and a way to read on."""

from collections.abc import Callable
from typing import Annotated

from attrs import frozen

from kota_core import Bundle, ToolFilter, hookimpl

__all__: list[str] = []


@frozen
class _Settings:
    max_tokens: Annotated[int | None, "A result over this is stored. Unset, none is.", {"minimum": 500}] = None
    keep_seconds: Annotated[float, "How long a stored result can be read.", {"exclusiveMinimum": 0}] = 3600
    max_megabytes: Annotated[int, "The memory that stored results may take.", {"minimum": 1}] = 256


@hookimpl
def kota_filters(bundle: Bundle) -> list[ToolFilter]:
    settings = bundle.settings(_Settings)
    if settings.max_tokens is None:
        bundle.mark_unavailable("It is off until you set max_tokens under [large_results] in kota.toml.")
        return []
    from kota_large_results._output_schemas import OutputSchemaFilter
    from kota_large_results._reading import Reader
    from kota_large_results._shortening import Shortener
    from kota_large_results._store import ResultStore

    store = ResultStore(bundle.gateway.process.id, settings.max_megabytes << 20, settings.keep_seconds)
    bundle.provide(ResultStore, store)
    bundle.add_tool(Reader(bundle, store, settings.max_tokens).read, read_only=True, open_world=False, essential=True)
    # Outside the interceptors that redact or refuse, so that what they keep back is never stored.
    bundle.add_interceptor(Shortener(bundle, store, settings.max_tokens).intercept, phase="observe")
    return [OutputSchemaFilter()]


@hookimpl
def kota_forget_user(bundle: Bundle) -> list[Callable[[str], object]]:
    from kota_large_results._store import ResultStore

    store = bundle.gateway.find_service(ResultStore)
    return [store.forget] if store else []
