"""What a change of version needs to know from the guards."""

from collections.abc import Callable, Iterable
from typing import Protocol

from kota_core import JSON, Entry, Hook
from kota_toolbox import ServerConfig


class PinKeeper(Protocol):
    """Keeps approvals of tools. Its methods block."""

    def approved(self, server: str) -> list[JSON]:
        """All that is approved of a server, to hand to `restore` later. Empty if it is not pinned."""

    def restore(self, server: str, approved: list[JSON]) -> None:
        """Approve this again."""

    def accept(self, before: list[Entry], after: list[Entry]) -> None:
        """The user has agreed to what differs between two versions of a server."""


PIN_KEEPERS = Hook[PinKeeper]("kota_pin_keepers", PinKeeper, "Return what carries approvals over an update and back.")
CONCERNED_RULES = Hook[Callable[[Entry], Iterable[str]]](
    "kota_concerned_rules", Callable[[Entry], Iterable[str]], "Return what names the rules that are about a tool."
)
CONFINEMENTS = Hook[Callable[[ServerConfig], bool]](
    "kota_confinements",
    Callable[[ServerConfig], bool],
    "Return what tells whether a server is confined. Installing such a one runs none of its code.",
)
