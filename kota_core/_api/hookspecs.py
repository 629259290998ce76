"""The core's hooks. An implementation takes `bundle` or nothing, and is called once, when its plugin loads."""

from collections.abc import Callable, Mapping
from typing import Any

from kota_core._api.access import Judge, Rule
from kota_core._api.call import Stand
from kota_core._api.commands import Command
from kota_core._api.connectors import Connector
from kota_core._api.filters import ToolFilter, View
from kota_core._api.hooks import Hook
from kota_core._api.routes import Authenticator, Route
from kota_core._api.sections import Section
from kota_core._api.sessions import Session
from kota_core._api.sources import Source

REGISTER = Hook[None]("kota_register", None, "Add the bundle's tools, resources, prompts, routes and services.")
CONNECTORS = Hook[Connector]("kota_connectors", Connector, "Return connectors: ways to reach a toolbox's servers.")
FILTERS = Hook[ToolFilter]("kota_filters", ToolFilter, "Return filters, which hide or deny tools.")
RULES = Hook[Rule | Judge](
    "kota_rules",
    Rule | Callable[..., Any],
    "Return rules, which deny a call or have it wait for the user's yes, or functions that give those of one call.",
)
SESSIONS = Hook[Callable[[Session], object]](
    "kota_session_listeners",
    Callable[[Session], object],
    "Return what hears of each session, as its client first asks.",
)
LOADING = Hook[Callable[[str], object]](
    "kota_load_listeners",
    Callable[[str], object],
    "Return what gets each later plugin's key before that loads or starts. A `KotaError` fails that plugin.",
)
PRESETS = Hook[Callable[[], Mapping[str, Any]]](
    "kota_presets",
    Callable[[], Mapping[str, Any]],
    "Return what gives the current client more presets, by name. They add to the user's own.",
)
SECTIONS = Hook[Section]("kota_context_sections", Section, "Return sections of the session context.")
COMMANDS = Hook[Command]("kota_commands", Command, "Return subcommands of `kota`.")
HOOKSPECS = Hook[Hook[Any]]("kota_hookspecs", Hook, "Return the hooks that this plugin collects from others.")

SERVER_HOSTS = Hook[Callable[[Any, Any], object]](
    "kota_server_hosts", Callable[[Any, Any], object], "Return what `bundle.add_server` hands its bundle and server to."
)

CORE_HOOKS: dict[str, Hook[Any]] = {
    hook.name: hook
    for hook in (
        REGISTER,
        CONNECTORS,
        FILTERS,
        RULES,
        SESSIONS,
        LOADING,
        PRESETS,
        SECTIONS,
        COMMANDS,
        HOOKSPECS,
        SERVER_HOSTS,
    )
}

# What a `Bundle` adds is kept as a hook's items are. No function can have these names.
INTERCEPTORS = Hook[Stand]("added interceptors", Any, "From `bundle.add_interceptor`.")
SOURCES = Hook[Source]("added sources", Any, "From `bundle.add_source`.")
VIEWS = Hook[tuple[str, View]]("added views", Any, "With their names.")
ROUTES = Hook[Route]("added routes", Any, "From `bundle.add_route`.")
"""Collect it for every `Route`."""
AUTHENTICATORS = Hook[Authenticator]("added authenticators", Any, "From `bundle.add_authenticator`.")
"""Collect it for every `Authenticator`."""
ADDED: tuple[Hook[Any], ...] = (INTERCEPTORS, SOURCES, VIEWS, ROUTES, AUTHENTICATORS)
