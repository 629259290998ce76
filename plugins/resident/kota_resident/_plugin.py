"""`kota stop`, and the command that a resident runs."""

import sys
from argparse import Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from attrs import frozen

from kota_core import Bundle, Command, ConfigError, Gateway, Hook, hookimpl
from kota_resident._hooks import ERRANDS, FLUSHES

if TYPE_CHECKING:
    from kota_resident._launch import Start


@frozen
class _Settings:
    linger: Annotated[float, "Seconds that the resident gateway outlives its last session.", {"minimum": 0}] = 300


def _start() -> "Start | None":
    launch = sys.modules.get("kota_resident._launch")
    return launch.Start.current if launch else None


@hookimpl
def kota_register(bundle: Bundle) -> None:
    if start := _start():
        start.attach(bundle.gateway)


@hookimpl
def kota_load_listeners() -> list[Callable[[str], object]]:
    return [start.note_plugin] if (start := _start()) else []


@hookimpl
def kota_commands(bundle: Bundle) -> list[Command]:
    try:
        settings = bundle.settings(_Settings)
    except ConfigError as error:  # without these commands, no resident could start or be stopped
        bundle.gateway.warn(f"{error} The default holds.")
        settings = _Settings()
    about = "End the resident gateway and its sessions, once their calls are done."
    commands = [Command("stop", about, _stop, group="Run", diagnoses=True, loads_plugins=False)]
    if start := _start():
        from kota_resident._resident import Resident

        async def run(gateway: Gateway, _: Namespace) -> None:
            await Resident(gateway, start, settings.linger).run()

        commands.append(Command("resident", "Serve the clients that stubs hand over.", run, log_level="info"))
    return commands


def _stop(gateway: Gateway, arguments: Namespace) -> None:
    from kota_resident._stop import stop

    stop(gateway, arguments)


@hookimpl
def kota_hookspecs() -> list[Hook[Any]]:
    return [ERRANDS, FLUSHES]
