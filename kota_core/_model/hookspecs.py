"""The core's hooks. An implementation takes `bundle` or nothing, and is called once, when its plugin loads."""

from typing import Any

from kota_core._model.commands import Command
from kota_core._model.connectors import Connector
from kota_core._model.filters import ToolFilter
from kota_core._model.hooks import Hook
from kota_core._model.sections import Section

REGISTER = Hook[None]("kota_register", None, "Add the bundle's tools, resources, prompts, routes and services.")
CONNECTORS = Hook[Connector]("kota_connectors", Connector, "Return connectors: ways to reach a toolbox's servers.")
FILTERS = Hook[ToolFilter]("kota_filters", ToolFilter, "Return filters, which hide or deny tools.")
SECTIONS = Hook[Section]("kota_context_sections", Section, "Return sections of the session context.")
COMMANDS = Hook[Command]("kota_commands", Command, "Return subcommands of `kota`.")
HOOKSPECS = Hook[Hook[Any]]("kota_hookspecs", Hook, "Return the hooks that this plugin collects from others.")

CORE_HOOKS: dict[str, Hook[Any]] = {
    hook.name: hook for hook in (REGISTER, CONNECTORS, FILTERS, SECTIONS, COMMANDS, HOOKSPECS)
}
