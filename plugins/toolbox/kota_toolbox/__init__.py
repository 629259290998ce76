"""Toolboxes of other MCP servers."""

from collections.abc import Awaitable, Callable
from typing import Any

from kota_core import Bundle, Command, Hook, hookimpl, user_digest
from kota_toolbox._commands import COMMANDS
from kota_toolbox._config.command_lines import expand_home, split_command_line
from kota_toolbox._config.credentials import secrets_in
from kota_toolbox._config.dialects import names_kota
from kota_toolbox._config.extensions import (
    ENTRY_KINDS,
    REFERENCE_KINDS,
    SERVER_ADAPTERS,
    SERVER_KEY_OWNERS,
    EntryKind,
    ReferenceKind,
    ServerKey,
)
from kota_toolbox._config.schema import config_schema
from kota_toolbox._config.servers import ServerConfig, pick, pick_one
from kota_toolbox._routing.benches import Benches
from kota_toolbox._service import Toolboxes
from kota_toolbox._status import StatusFile

__all__ = [
    "EntryKind",
    "ReferenceKind",
    "ServerConfig",
    "ServerKey",
    "Toolboxes",
    "config_schema",
    "expand_home",
    "names_kota",
    "pick",
    "pick_one",
    "secrets_in",
    "split_command_line",
]


@hookimpl
def kota_register(bundle: Bundle) -> None:
    bundle.provide(Toolboxes, Toolboxes(bundle))


@hookimpl
def kota_toolboxes(bundle: Bundle) -> list[Toolboxes]:
    """The service again, for plugins that work without this one and so must not import it."""
    return [bundle.gateway.service(Toolboxes)]


@hookimpl
def kota_account_changes(bundle: Bundle) -> list[Callable[[str, str], Awaitable[object]]]:
    return [bundle.gateway.service(Benches).account_changed]


@hookimpl
def kota_flushes(bundle: Bundle) -> list[Callable[[], Awaitable[object]]]:
    async def flush() -> None:
        await bundle.gateway.service(Benches).pool.settled()
        bundle.gateway.service(StatusFile).write()

    return [flush]


@hookimpl
def kota_forget_user(bundle: Bundle) -> list[Callable[[str], object]]:
    return [lambda user: bundle.gateway.service(Benches).remove_files(user_digest(user))]


@hookimpl
def kota_commands() -> list[Command]:
    return COMMANDS


@hookimpl
def kota_hookspecs() -> list[Hook[Any]]:
    service = Hook[Any](
        "kota_toolboxes", Toolboxes, "Gives the toolboxes' service to a plugin that must work without it."
    )
    return [service, ENTRY_KINDS, REFERENCE_KINDS, SERVER_KEY_OWNERS, SERVER_ADAPTERS]
