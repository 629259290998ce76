"""Results that take several requests."""

import contextvars
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from kota_core import ToolError

from ._messages import ApiError

T = TypeVar("T")
R = TypeVar("R")

_AT_ONCE = 6
_ABOUT_ONE_ITEM = (200, 400, 403, 404, 410)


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
    items, cursor, failure = _read(fetch, limit, cursor, most_pages)
    if failure:
        raise failure
    return items, cursor


def read_available(
    fetch: Callable[[str | None, int], tuple[Iterable[T], str | None]],
    limit: int,
    cursor: str | None = None,
    *,
    most_pages: int = 50,
) -> tuple[list[T], str | None, str | None]:
    """Like `read_pages`, but a failure after the first page keeps what was read.

    The third value then says why the rest is missing, and the cursor is that of the page that failed.
    """
    items, cursor, failure = _read(fetch, limit, cursor, most_pages)
    return items, cursor, f"The rest could not be read. {failure}" if failure else None


def _read(
    fetch: Callable[[str | None, int], tuple[Iterable[T], str | None]], limit: int, cursor: str | None, most_pages: int
) -> tuple[list[T], str | None, ToolError | None]:
    items: list[T] = []
    for number in range(most_pages):
        try:
            page, following = fetch(cursor, limit - len(items))
        except ToolError as failure:
            if not number:
                raise
            return items, cursor, failure
        items += page
        stuck, cursor = following == cursor, following or None
        if cursor is None or stuck or len(items) >= limit:
            break
    return items, cursor, None


def in_parallel(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`function` of each item, in order, a few at a time. After a failure no more are begun."""
    context = contextvars.copy_context()  # which says whose account the requests are for
    with ThreadPoolExecutor(_AT_ONCE, "kota-outbound") as threads:
        return list(threads.map(lambda item: context.copy().run(function, item), items))


def try_each(function: Callable[[T], R], items: Iterable[T]) -> list[R | ToolError]:
    """Like `in_parallel`, but an item that fails gives its `ToolError` in place of a value.

    After a failure that is not about one item, such as a rate limit, the items not yet begun get the same error.
    """
    general: list[ToolError] = []

    def attempt(item: T) -> R | ToolError:
        try:
            return general[0] if general else function(item)
        except ToolError as failure:
            if not (isinstance(failure, ApiError) and failure.status in _ABOUT_ONE_ITEM):
                general.append(failure)
            return failure

    return in_parallel(attempt, items)
