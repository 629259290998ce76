"""Toolboxes of other MCP servers."""

from kota_core import Bundle, Command, hookimpl
from kota_toolbox._commands import COMMANDS
from kota_toolbox._config import ServerConfig
from kota_toolbox._dialects import names_kota
from kota_toolbox._schema import config_schema
from kota_toolbox._service import Toolboxes

__all__ = ["ServerConfig", "Toolboxes", "config_schema", "names_kota"]


@hookimpl
def kota_register(bundle: Bundle) -> None:
    bundle.provide(Toolboxes, Toolboxes(bundle))


@hookimpl
def kota_toolboxes(bundle: Bundle) -> list[Toolboxes]:
    """The service again, for plugins that work without this one and so must not import it."""
    return [bundle.gateway.service(Toolboxes)]


@hookimpl
def kota_commands() -> list[Command]:
    return COMMANDS
