"""Denies the tools that differ from what was approved."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from weakref import WeakKeyDictionary

from kota_core import Bundle, FilterContext, KotaError, Tool, ToolFilter, Tools
from kota_pinning._store import PinStore, digest, own_name, pinned_text

_POLL_SECONDS = 0.5


class PinFilter(ToolFilter):
    name = "PinFilter"
    denies = True

    def __init__(self, bundle: Bundle, store: PinStore) -> None:
        self._bundle = bundle
        self._gateway = bundle.gateway
        self._store = store
        self._version: tuple[int, int] | None = None
        self._approved: dict[str, dict[str, bytes]] | None = None
        """None until the database has answered; no upstream's tool passes before that."""
        self._verdicts: WeakKeyDictionary[Tool, bool] = WeakKeyDictionary()

    def apply(self, tools: Tools, context: FilterContext) -> Tools:
        if self._approved is not None and not self._approved:
            return tools
        return {name: tool for name, tool in tools.items() if self._passes(tool)}

    def _passes(self, tool: Tool) -> bool:
        if not tool.original_name:  # KOTA's own
            return True
        if self._approved is None:
            return False
        if tool.source not in self._approved:
            return True
        if tool not in self._verdicts:
            self._verdicts[tool] = self._approved[tool.source].get(own_name(tool)) == digest(pinned_text(tool))
            if not self._verdicts[tool]:
                self._gateway.warn(f"{tool.name} is new or has changed, and is held back. Run `kota approve`.")
        return self._verdicts[tool]

    @contextlib.asynccontextmanager
    async def following(self) -> AsyncIterator[None]:
        await self._read()
        polling = asyncio.create_task(self._poll())
        try:
            yield
        finally:
            polling.cancel()

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await self._read()

    async def _read(self) -> None:
        try:
            version = await self._bundle.run(self._store.version)
            if version is None and self._bundle.is_marked:
                raise KotaError("This home pins tools, but its database has no approvals. Check KOTA_DATABASE_URL.")
            if version == self._version and self._approved is not None:
                return
            texts = await self._bundle.run(self._store.texts) if version else {}
        except KotaError as error:
            # Approving marks its home. Only a database that other homes share can have approvals and no mark here.
            if not self._bundle.is_marked and not self._gateway.environ.get("KOTA_DATABASE_URL"):
                self._approved = self._approved or {}
                return
            state = "Upstream tools are held back until they can" if self._approved is None else "The last ones hold"
            self._gateway.warn(f"The approvals of tools cannot be read. {state}. {error}")
            return
        self._approved = {server: {name: digest(text) for name, text in pins.items()} for server, pins in texts.items()}
        self._version = version
        self._verdicts.clear()
        if texts:
            self._bundle.mark_configured()
        self._gateway.notify("notifications/tools/list_changed")
