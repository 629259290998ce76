"""`kota.lock`: the same version of each server on every machine, with a way forward and a way back."""

from argparse import Namespace
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any

from kota_core import Bundle, Command, Gateway, Hook, hookimpl
from kota_lock._commands import COMMANDS
from kota_lock._hooks import CONCERNED_RULES, CONFINEMENTS, PIN_KEEPERS
from kota_lock._launching import Launcher
from kota_lock._preview import Preview
from kota_lock._versions import Versions
from kota_projects import Project, Synced
from kota_toolbox import ServerConfig

__all__ = ["Preview", "Versions"]


@hookimpl
def kota_register(bundle: Bundle) -> None:
    bundle.provide(Launcher, launcher := Launcher(bundle))
    bundle.provide(Versions, Versions(bundle, launcher))


@hookimpl
def kota_server_adapters(bundle: Bundle) -> list[Callable[[ServerConfig], ServerConfig]]:
    return [bundle.gateway.service(Launcher).adapt]


@hookimpl
def kota_server_keys(bundle: Bundle) -> list[Launcher]:
    return [bundle.gateway.service(Launcher)]


@hookimpl
def kota_server_versions() -> list[Callable[[Gateway], object]]:
    return [lambda gateway: gateway.service(Versions)]


@hookimpl
def kota_commands() -> list[Command]:
    return COMMANDS


@hookimpl
def kota_sync_steps() -> list[tuple[int, Callable[[Gateway, Project, Namespace, Synced], Awaitable[None]]]]:
    async def install(gateway: Gateway, project: Project, arguments: Namespace, synced: Synced) -> None:
        from kota_lock._reports import sync

        await sync(gateway, project, synced)

    return [(10, install)]


@hookimpl
def kota_lock_summaries() -> list[Callable[[str | None, str | None], list[str]]]:
    def summarize(old: str | None, new: str | None) -> list[str]:
        from kota_lock._lockfile import summary

        return summary(old, new)

    return [summarize]


@hookimpl
def kota_setup_offers() -> list[Callable[[Gateway], tuple[str, list[str]] | None]]:
    def offer(gateway: Gateway) -> tuple[str, list[str]] | None:
        names = gateway.service(Versions).unlocked()
        return (f"Lock the versions of {', '.join(names)}", ["lock", *names]) if names else None

    return [offer]


@hookimpl
def kota_checks() -> list[Callable[[Gateway], Iterable[object]]]:
    def check(gateway: Gateway) -> Iterator[tuple[str, str, str, str]]:
        if names := ", ".join(gateway.service(Versions).unlocked()):
            yield "note", "lock", f"These may run another release at any start: {names}.", "Run `kota lock`."

    return [check]


@hookimpl
def kota_hookspecs() -> list[Hook[Any]]:
    return [CONFINEMENTS, PIN_KEEPERS, CONCERNED_RULES]
