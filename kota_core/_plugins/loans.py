"""Disabled bundles that a client has switched on just for now."""

from collections.abc import Callable, Iterable, Mapping

from kota_core._api.callers import Endpoint
from kota_core._api.plugins import PluginInfo
from kota_core._api.sessions import Connection, current_connection
from kota_core._base.json import JSON
from kota_core._dispatch.forbidden import Warn
from kota_core._dispatch.registry import Registry
from kota_core._dispatch.switches import Off, Switches
from kota_core._plugins.discovery import with_needs


class Loans:
    """A connection that stands for a gateway of its own borrows for itself. Any other borrows for everyone."""

    def __init__(self, installed: Mapping[str, PluginInfo], on_return: Callable[[], None]) -> None:
        self.borrowers: dict[str, set[Connection | None]] = {}
        self._installed = installed
        self._on_return = on_return

    def lend(self, key: str) -> None:
        connection = current_connection()
        borrower = connection if connection and connection.has_own_servers else None
        if borrower:
            borrower.keep("bundles", sorted({key, *borrower.kept.get("bundles", ())}))
        if borrower not in (borrowers := self.borrowers.setdefault(key, set())):
            borrowers.add(borrower)
            if borrower:
                borrower.on_close(lambda: self._take_back(key, borrower))

    def end(self, keys: Iterable[str]) -> None:
        for key in keys:
            for borrower in filter(None, self.borrowers.pop(key, ())):
                borrower.keep("bundles", [each for each in borrower.kept["bundles"] if each != key])

    def private(self) -> dict[str, frozenset[Connection | None]]:
        return {key: frozenset(borrowers) for key, borrowers in self.borrowers.items() if None not in borrowers}

    def only_for_others(self) -> list[str]:
        """The bundles that are loaded, but would not be if the current connection had the gateway to itself."""
        if not self.borrowers or (connection := current_connection()) is None:
            return []
        lent = {key for key, borrowers in self.borrowers.items() if borrowers.isdisjoint((None, connection))}
        return [key for key in self._installed if lent.intersection(with_needs([key], self._installed))] if lent else []

    def _take_back(self, key: str, borrower: Connection) -> None:
        if borrower in (borrowers := self.borrowers.get(key, set())):
            borrowers.remove(borrower)
            if not borrowers:  # the key stays, and so hides the bundle from all, until it is unloaded
                self._on_return()


class SwitchesWithLoans(Switches):
    """In use only while something is lent, so that no other call pays for it."""

    def __init__(
        self, registry: Registry, warn: Warn, document: JSON, off_in: Callable[[JSON], Iterable[str]], loans: Loans
    ) -> None:
        super().__init__(registry, warn, document, off_in)
        self._loans = loans
        self._off: Callable[[list[str]], Off] = lambda keys: Off(registry, warn, "context.json", {}, keys)

    def at(self, endpoint: Endpoint | None) -> list[Off]:
        off, keys = super().at(endpoint), self._loans.only_for_others()
        return [*off, self._off(keys)] if keys else off
