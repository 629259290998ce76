"""How servers differ from what was approved, and approving them."""

from collections.abc import Iterable, Mapping

from kota_core import JSON, Bundle, KotaError, invisible_in
from kota_pinning._pins import Pin, digest, pins_of
from kota_pinning._store import PinStore


class Approvals:
    """Get it with `gateway.service(Approvals)`. Its methods block."""

    def __init__(self, bundle: Bundle, store: PinStore) -> None:
        self._bundle = bundle
        self._store = store

    def pinned(self) -> list[str]:
        """The servers whose changes are held back."""
        return list(self._store.texts())

    def held_back(self) -> list[JSON]:
        """The changes of the servers that are pinned.

        Each has its `name`, `kind`, `server`, `diff` and `digest`, whether it is `new`, and what is `invisible` in it.
        """
        pinned = self._store.texts()
        return changes(
            self._store, (pin for pin in pins_of(self._bundle.gateway.gate.entries()) if pin.server in pinned)
        )

    def approve(self, digests: Mapping[str, str]) -> None:
        """Approve changes by name, as they were when they had these digests. Raises `KotaError` if one has changed."""
        pins = {pin.name: pin for pin in pins_of(self._bundle.gateway.gate.entries())}
        for name, seen in digests.items():
            if name not in pins or digest(pins[name].text).hex() != seen:
                raise KotaError(f"{name} has changed again since you looked, so nothing was approved. Look again.")
        self._store.approve(pins[name] for name in digests)
        self._bundle.mark_configured()


def changes(store: PinStore, pins: Iterable[Pin]) -> list[JSON]:
    approved = store.texts()
    found = (_change(pin, approved.get(pin.server, {}).get(pin.key)) for pin in pins)
    return [change for change in found if change["diff"]]


def _change(pin: Pin, approved: str | None) -> JSON:
    import difflib

    name, text = pin.name, pin.text
    lines = difflib.unified_diff(
        (approved or "").splitlines(), text.splitlines(), f"{name} as approved", f"{name} now", lineterm=""
    )
    facts = {"name": name, "kind": pin.key[0], "server": pin.server, "new": approved is None}
    return {**facts, "invisible": invisible_in(pin.content), "diff": "\n".join(lines), "digest": digest(text).hex()}
