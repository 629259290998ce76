"""What a command can ask of the resident through a stub of its own, beside MCP."""

from collections.abc import Awaitable, Callable
from typing import Any

from kota_core import JSON, Connection, Hook

ERRANDS = Hook[tuple[str, Callable[[Connection, JSON], Awaitable[JSON]]]](
    "kota_errands",
    Any,
    "Return pairs of a method that begins with `kota/`, and the async function with which a resident answers it.",
)
