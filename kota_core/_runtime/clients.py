"""The way from the gateway to the clients that it serves."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import TypeAlias

from kota_core._base.json import JSON
from kota_core._model.callers import Caller

ServeStream: TypeAlias = Callable[[asyncio.StreamReader, asyncio.StreamWriter, Mapping[str, str]], Awaitable[None]]
Audience: TypeAlias = Collection[str | None] | None
"""The users who may hear something, where None among them is the owner. None in place of them is everyone."""
Listener: TypeAlias = Callable[[str, JSON, Collection[str] | None, Audience], None]


class Clients:
    """A server joins by adding a listener and setting `answer`. Until then nobody hears anything."""

    def __init__(self) -> None:
        self.listeners: list[Listener] = []
        self.answer: Callable[[JSON, Caller], Awaitable[JSON]] | None = None
        self.serve_stream: ServeStream | None = None
        """Set once HTTP is being served."""

    def notify(
        self, method: str, params: JSON | None = None, sources: Collection[str] | None = None, users: Audience = None
    ) -> None:
        """`sources` are the bundles and servers that it is about; None if it may be about any."""
        for listener in self.listeners:
            listener(method, params or {}, sources, users)
