"""Supplies of entries that change while the gateway runs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from kota_core._api.access import Rule
from kota_core._api.call import Call
from kota_core._api.callers import Caller, Endpoint
from kota_core._api.entries import Entry
from kota_core._base.json import JSON


class Front(Protocol):
    """Answers for all that an endpoint offers, in terms of its own, as one server does under `--server`."""

    async def introduce(self, call: Call) -> JSON:
        """The `serverInfo`, `capabilities` and `instructions`."""

    async def entries(self, call: Call) -> Iterable[Entry]:
        """What a list request may show. Each is named as in the catalog, and defined as the client gets it."""

    def list_fields(self, call: Call) -> JSON:
        """What the result of a list request has beside its items."""

    async def find(self, call: Call) -> Entry | None:
        """The entry that a request names by its `own_name`. It puts the catalog's name in `call.params`."""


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

    def admit(self) -> None:
        """Hear that `current_connection()` has opened, with servers of its own. A `KotaError` turns it away."""

    async def prepare(self, call: Call) -> None:
        """Publish what should be listed, before a list is answered."""

    async def discover(self, call: Call, timeout: float) -> Sequence[str]:
        """Publish what is unlisted too. Returns the names of the parts that were not done in `timeout` seconds."""
        return ()

    async def find(self, call: Call) -> Entry | None:
        """The entry for a request that names nothing in the catalog."""
        return None

    def withheld(self, name: str) -> Sequence[Rule]:
        """For `kota why`: what keeps a tool of this name out of the catalog, or out of the default view."""
        return ()

    def front(self, endpoint: Endpoint) -> Front | None:
        """What answers in the whole gateway's place at an endpoint that names one `server`."""
        return None

    def notified(self, method: str, params: JSON) -> None:
        """Hear a notification, or `logging/setLevel`, from the client of `current_connection()`."""
