"""The hooks that the resident collects."""

from collections.abc import Awaitable, Callable
from typing import Any

from kota_core import JSON, Connection, Hook

ERRANDS = Hook[tuple[str, Callable[[Connection, JSON], Awaitable[JSON]]]](
    "kota_errands",
    Any,
    "Return pairs of a method that begins with `kota/`, and the async function with which a resident answers it.",
)
FLUSHES = Hook[Callable[[], Awaitable[object]]](
    "kota_flushes",
    Callable[[], Awaitable[object]],
    "Return async functions that finish the writes which are due. A resident's last session ends only after them.",
)
