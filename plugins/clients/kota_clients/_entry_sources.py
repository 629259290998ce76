"""Other plugins' ways to make the entry that `kota add` writes."""

from argparse import ArgumentParser, Namespace
from typing import Protocol

from kota_core import JSON, Gateway, Hook


class EntrySource(Protocol):
    """Takes the place of `kota add`'s TARGET. Return it from `kota_entry_sources`."""

    @property
    def flag(self) -> str:
        """The flag that chooses it."""

    def configure(self, parser: ArgumentParser) -> None:
        """Add that flag, and any others."""

    def default_name(self, arguments: Namespace) -> str | None:
        """For a command line without NAME."""

    def entry(self, gateway: Gateway, arguments: Namespace, name: str) -> JSON:
        """Called once `name` is known to be free, or to be replaced. It may ask, and raises a `KotaError` with the fix.

        `arguments.merged(entry)` gives what would be written: with the other flags, and what `--replace` keeps.
        """


ENTRY_SOURCES = Hook[EntrySource]("kota_entry_sources", EntrySource, "Return ways for `kota add` to make an entry.")
