"""The servers of the toolbox config."""

import itertools
from collections.abc import Iterator

from attrs import frozen

from kota_clients._documents import KeyPath, table
from kota_core import JSON

_SECTIONS = ("mcpServers", "servers", "context_servers")


@frozen
class Configured:
    """A server of the toolbox config."""

    name: str
    place: KeyPath
    entry: JSON

    @property
    def prefix(self) -> str:
        """What stands before its tools' own names."""
        if isinstance(own := self.entry.get("prefix"), str):
            return f"{own}__" if own[-1:].isalnum() else own
        return f"{self.place[1]}__{self.place[-1]}__" if self.place[0] == "toolboxes" else f"{self.name}__"


def configured_servers(document: JSON) -> Iterator[Configured]:
    holders: dict[KeyPath, str] = {(): ""} | {("toolboxes", name): f"{name}/" for name in table(document, "toolboxes")}
    for (holder, start), section in itertools.product(holders.items(), _SECTIONS):
        for name in table(document, *holder, section):
            yield Configured(start + name, (*holder, section, name), table(document, *holder, section, name))
