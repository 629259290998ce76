"""Supplies of entries that change while the gateway runs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from kota_core._base.json import JSON
from kota_core._model.call import Call
from kota_core._model.callers import Caller
from kota_core._model.entries import Entry


class Source:
    """A plugin's supply of entries that are not all known in advance. Override what applies."""

    def capabilities(self, *, stateless: bool) -> JSON:
        """Server capabilities to advertise beside the core's."""
        return {}

    def instructions(self, caller: Caller) -> str:
        """Text for the server instructions. It must not wait for anything."""
        return ""

    def servers(self) -> Mapping[str, Sequence[str]]:
        """Every configured server, also one that is not served here, with the `prefixes` of its entries."""
        return {}

    async def prepare(self, call: Call) -> None:
        """Publish what should be listed, before a list is answered."""

    async def discover(self, call: Call, timeout: float) -> Sequence[str]:
        """Publish what is unlisted too. Returns the names of the parts that were not done in `timeout` seconds."""
        return ()

    async def find(self, call: Call) -> Entry | None:
        """The entry for a request that names nothing in the catalog."""
        return None

    def notified(self, method: str, params: JSON) -> None:
        """Hear a client's notification."""


class SingleServers(Protocol):
    """The service behind `--server NAME`. The name is in `call.caller.endpoint`; a wrong one is a `KotaError`."""

    def dedicate(self, name: str) -> None:
        """Hear, before the gateway starts, that it will serve only this server, to one client."""

    async def introduce(self, call: Call) -> JSON:
        """The server's own `serverInfo`, `capabilities` and `instructions`."""

    async def entries(self, call: Call) -> Iterable[Entry]:
        """What a list request may show. Each is named as in the catalog, and its definition is the server's own."""

    async def find(self, call: Call) -> Entry | None:
        """The entry that a request names in the server's own terms. It puts the catalog's name in `call.params`."""
