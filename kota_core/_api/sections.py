"""Sections of the session context."""

from collections.abc import Callable
from typing import Any

from attrs import field, frozen


@frozen
class Section:
    """One key of the session context. Return it from `kota_context_sections`."""

    key: str
    read: Callable[..., Any]
    """Plain or async, and may take `caller`. Returns a list, most urgent first, or any other JSON value."""
    cap: int | None = field(default=None, kw_only=True)
    """A longer list is cut, and its key is named in `truncated`."""
    order: int = field(default=50, kw_only=True)
    tool: str | None = field(default=None, kw_only=True)
    """Only callers that may use this tool see the section. By default, those that may use any tool of its bundle."""
