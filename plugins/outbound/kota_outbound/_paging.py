"""Results that take several requests."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_AT_ONCE = 6


def read_pages(
    fetch: Callable[[str | None, int], tuple[Iterable[T], str | None]],
    limit: int,
    cursor: str | None = None,
    *,
    most_pages: int = 50,
) -> tuple[list[T], str | None]:
    """Up to `limit` items, and the cursor of the rest, or None if there is no more.

    `fetch(cursor, wanted)` gives a page of at most `wanted` items, and the next cursor. A page may be empty.
    """
    items: list[T] = []
    for _ in range(most_pages):
        page, following = fetch(cursor, limit - len(items))
        items += page
        stuck, cursor = following == cursor, following or None
        if cursor is None or stuck or len(items) >= limit:
            break
    return items, cursor


def in_parallel(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`function` of each item, in order, a few at a time. After a failure no more are begun."""
    with ThreadPoolExecutor(_AT_ONCE, "kota-outbound") as threads:
        return list(threads.map(function, items))
