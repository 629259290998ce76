"""Carrying approvals over an update, and back again."""

import json

from kota_core import JSON, Entry
from kota_pinning._pins import Pin, pins_of
from kota_pinning._store import PinStore


class PinKeeper:
    """For the hook `kota_pin_keepers`. A server that is not pinned stays so."""

    def __init__(self, store: PinStore) -> None:
        self._store = store

    def approved(self, server: str) -> list[JSON]:
        pins = self._store.texts().get(server, {})
        return [{"kind": kind, "name": name, "text": text} for (kind, name), text in pins.items()]

    def restore(self, server: str, approved: list[JSON]) -> None:
        if server in self._store.texts():
            self._store.approve(Pin(server, (e["kind"], e["name"]), "", (), json.loads(e["text"])) for e in approved)

    def accept(self, before: list[Entry], after: list[Entry]) -> None:
        """What is the same in both was not shown, so if it was held back it stays so."""
        old, pinned = {pin.key: pin.text for pin in pins_of(before)}, self._store.texts()
        if changed := [pin for pin in pins_of(after) if pin.server in pinned and old.get(pin.key) != pin.text]:
            self._store.approve(changed)
