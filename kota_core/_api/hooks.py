"""The spec of a hook that plugins implement, and other plugins collect."""

from typing import Any, Generic, TypeVar

import pluggy
from attrs import frozen

T = TypeVar("T")

hookimpl = pluggy.HookimplMarker("kota")
"""Marks a function as a hook."""


@frozen
class Hook(Generic[T]):
    """A hook whose implementations may take `bundle`, and return a list. Declare yours in `kota_hookspecs`."""

    name: str
    item: Any
    """The type of one item: a class, a protocol, a `Callable`, a tuple or a union. Each item is checked against it."""
    description: str
