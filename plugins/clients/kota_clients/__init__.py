"""`kota setup`, `kota import`, `kota install`, `kota add` and `kota remove`."""

from collections.abc import Callable, Iterable

from kota_clients._commands import COMMANDS
from kota_core import Command, Gateway, hookimpl

__all__: list[str] = []


@hookimpl
def kota_commands() -> list[Command]:
    return COMMANDS


@hookimpl
def kota_checks() -> list[Callable[[Gateway], Iterable[object]]]:
    from kota_clients._checks import check_clients

    return [check_clients]
