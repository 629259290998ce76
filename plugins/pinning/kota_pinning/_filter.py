"""Denies the tools, prompts and instructions that differ from what was approved."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from weakref import WeakKeyDictionary

from kota_core import Bundle, Entry, FilterContext, KotaError, ToolFilter, Tools
from kota_pinning._pins import Key, Pin, digest, is_pinnable, pin_of, pin_of_instructions
from kota_pinning._store import PinStore

_POLL_SECONDS = 0.5


class PinFilter(ToolFilter):
    name = "PinFilter"
    denies = True
    says = "new or changed since the server was pinned; see `kota approve`"

    def __init__(self, bundle: Bundle, store: PinStore) -> None:
        self._bundle = bundle
        self._gateway = bundle.gateway
        self._store = store
        self._version: tuple[int, int] | None = None
        self._approved: dict[str, dict[Key, bytes]] | None = None
        """None until the database has answered; no upstream's tool passes before that."""
        self._verdicts: WeakKeyDictionary[Entry, bool] = WeakKeyDictionary()

    def apply(self, tools: Tools, context: FilterContext) -> Tools:
        if self._approved is not None and not self._approved:
            return tools
        return {name: tool for name, tool in tools.items() if self.permits(tool)}

    def permits(self, entry: Entry) -> bool:
        if not is_pinnable(entry) or self._is_unpinned(entry.source):
            return True
        if self._approved is None:
            return False
        if entry not in self._verdicts:
            self._verdicts[entry] = self._is_approved(pin_of(entry))
        return self._verdicts[entry]

    def passes_on(self, server: str, instructions: str) -> bool:
        if self._approved is None:
            return False
        return self._is_unpinned(server) or self._is_approved(pin_of_instructions(server, instructions))

    def _is_unpinned(self, server: str) -> bool:
        return self._approved is not None and server not in self._approved

    def _is_approved(self, pin: Pin) -> bool:
        if not (is_approved := (self._approved or {})[pin.server].get(pin.key) == digest(pin.text)):
            self._gateway.warn(f"Held back, as new or changed: {pin.name}. Run `kota approve`.")
        return is_approved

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
        had_pins = bool(self._approved)
        self._approved = {server: {name: digest(text) for name, text in pins.items()} for server, pins in texts.items()}
        self._version = version
        self._verdicts.clear()
        if texts:
            self._bundle.mark_configured()
        self._gateway.notify("notifications/tools/list_changed")
        if texts or had_pins:
            self._gateway.notify("notifications/prompts/list_changed")
