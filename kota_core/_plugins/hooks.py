"""The hooks. An implementation takes only the arguments that it names; each is called once, when its plugin loads."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from kota_core._commands import Command
    from kota_core._connectors import Connector
    from kota_core._gate import ToolFilter
    from kota_core._plugins.bundle import Bundle
    from kota_core._sections import Section

hookspec = pluggy.HookspecMarker("kota")
hookimpl = pluggy.HookimplMarker("kota")


@hookspec
def kota_register(bundle: "Bundle") -> None:
    """Add the bundle's tools, resources, prompts, routes and services."""


@hookspec
def kota_connectors(bundle: "Bundle") -> "Iterable[Connector] | None":
    """Return connectors: ways to reach the servers of a toolbox."""


@hookspec
def kota_filters(bundle: "Bundle") -> "Iterable[ToolFilter] | None":
    """Return filters for the gate."""


@hookspec
def kota_context_sections(bundle: "Bundle") -> "Iterable[Section] | None":
    """Return sections of the session context."""


@hookspec
def kota_commands(bundle: "Bundle") -> "Iterable[Command] | None":
    """Return subcommands of `kota`."""
