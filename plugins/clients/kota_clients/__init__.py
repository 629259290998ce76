"""`kota setup`, `kota import`, `kota install`, `kota add` and `kota remove`."""

from argparse import Namespace
from collections.abc import Awaitable, Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from kota_clients._commands import commands
from kota_clients._entry_sources import ENTRY_SOURCES, EntrySource
from kota_clients._keeping_rules.watch import Watch
from kota_core import Bundle, Command, Gateway, Hook, hookimpl
from kota_projects import Project, Synced

__all__ = ["EntrySource"]


@hookimpl
def kota_register(bundle: Bundle) -> None:
    watch = Watch(bundle)
    bundle.add_lifespan(watch.noting_names)
    bundle.add_interceptor(watch.intercept, phase="decide")


@hookimpl
def kota_commands(bundle: Bundle) -> list[Command]:
    return commands(bundle.gateway)


@hookimpl
def kota_checks() -> list[Callable[[Gateway], Iterable[object]]]:
    from kota_clients._checks import check_clients

    return [check_clients]


@hookimpl
def kota_sync_steps() -> list[tuple[int, Callable[[Gateway, Project, Namespace, Synced], Awaitable[None]]]]:
    async def give(gateway: Gateway, project: Project, arguments: Namespace, synced: Synced) -> None:
        from kota_clients._lock import exclusively
        from kota_clients._projects.entries import give_entries

        with exclusively(gateway):
            give_entries(gateway, project, arguments.client or (), synced)

    return [(20, give)]


@hookimpl
def kota_server_editors() -> list[Callable[[Gateway], object]]:
    def editor(gateway: Gateway) -> object:
        from kota_clients._editor import ServerEditor

        return ServerEditor(gateway)

    return [editor]


@hookimpl
def kota_adoptions() -> list[Callable[[Gateway, Mapping[str, str]], Iterable[Path]]]:
    from kota_clients._adopted import forget_keys

    return [forget_keys]


@hookimpl
def kota_hookspecs() -> list[Hook[Any]]:
    purpose = "Return functions that give a step to offer after `kota setup`, and the `kota` arguments that do it."
    return [Hook("kota_setup_offers", Callable[[Gateway], tuple[str, list[str]] | None], purpose), ENTRY_SOURCES]
