"""A record of each call: who, what, the outcome, the duration and the size of the answer."""

import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable, Iterable
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from attrs import evolve

from kota_audit import _command, _sessions_command
from kota_audit._history import History
from kota_audit._journal import Journal
from kota_audit._masks import Masks, StoredSecrets
from kota_audit._output import exported
from kota_audit._recorder import Recorder
from kota_audit._settings import AuditSettings
from kota_audit._store import MIGRATIONS, AuditStore
from kota_audit._times import instant, period
from kota_audit._upgrade import has_unchosen_arguments
from kota_audit._writer import BATCH_SECONDS, Writer
from kota_core import Bundle, Command, Gateway, Hook, hookimpl
from kota_storage import Storage, StorageError

__all__ = ["History", "exported", "instant", "period"]


def _store(bundle: Bundle) -> AuditStore:
    return AuditStore(bundle.gateway.service(Storage).database(bundle.key, MIGRATIONS, shared=True))


def _settled(bundle: Bundle) -> AuditStore:
    Journal(bundle.gateway, store := _store(bundle)).settle()
    return store


@hookimpl
def kota_register(bundle: Bundle) -> None:
    settings = bundle.settings(AuditSettings)
    if settings != AuditSettings() and has_unchosen_arguments(bundle.gateway):
        settings = evolve(settings, arguments=False)
    store = _store(bundle)
    bundle.provide(History, History(bundle.gateway, store, settings))
    if settings.record == "none":
        return
    journal, masks = Journal(bundle.gateway, store), Masks(bundle.gateway)
    writer = Writer(bundle, store, journal, masks, timedelta(days=settings.retention_days))
    recorder = Recorder(bundle.gateway, writer, masks, settings)
    bundle.gateway.process.event_listeners.append(recorder.note_event)
    intercept = partial(bundle.add_interceptor, for_owner=settings.record == "all")
    intercept(recorder.record_miss, phase="resolve", order=100)
    intercept(recorder.intercept, phase="record", order=20)
    intercept(recorder.note_running, phase="run", order=sys.maxsize)
    bundle.add_lifespan(writer.running)
    bundle.provide(Writer, writer)
    if settings != AuditSettings():
        bundle.mark_configured()


@hookimpl
def kota_flushes(bundle: Bundle) -> list[Callable[[], Awaitable[object]]]:
    return [writer.flush] if (writer := bundle.gateway.find_service(Writer)) else []


@hookimpl
def kota_users(bundle: Bundle) -> list[Callable[[], Iterable[str]]]:
    return [lambda: _settled(bundle).users()]


@hookimpl
def kota_before_export(bundle: Bundle) -> list[Callable[[], object]]:
    def prepare() -> None:
        try:
            store, masks = _settled(bundle), Masks(bundle.gateway)
            while masks.mask_old_records(store):
                pass
        except (StorageError, OSError) as error:  # a database that takes no writes needs its export all the more
            bundle.gateway.warn(f"The history could not be brought up to date for the export. {error}")

    return [prepare]


@hookimpl
def kota_forget_user(bundle: Bundle) -> list[Callable[[str], object]]:
    def forget(user: str) -> None:
        time.sleep(2 * BATCH_SECONDS)  # other replicas may not yet have written the user's last calls
        _settled(bundle).forget(user)

    return [forget]


@hookimpl
def kota_hookspecs() -> list[Hook[Any]]:
    return [Hook("kota_stored_secrets", StoredSecrets, "Return what gives the secrets that the history must mask.")]


def _configure_replay(parser: ArgumentParser) -> None:
    parser.add_argument("calls", nargs="+", metavar="ID|FILE", help="records of `kota audit`, or a saved file")
    parser.add_argument(
        "--save", type=Path, metavar="FILE", help="keep them as a test; for a file, with the new results"
    )
    parser.add_argument(
        "--ignore", action="append", default=[], metavar="FIELD", help="one that varies; a glob will do"
    )
    parser.add_argument(
        "--ignore-text", action="append", default=[], metavar="REGEX", help="a part of a text that varies"
    )
    parser.add_argument("--yes", action="store_true", help="also call tools that are not read-only")


async def _run_replay(gateway: Gateway, arguments: Namespace) -> int:
    from kota_audit._replay import run

    return await run(gateway, arguments)


@hookimpl
def kota_commands() -> list[Command]:
    about = "Show past and present sessions, or what one has done."
    return [
        Command("audit", "Show the history of calls.", _command.run, _command.configure, group="Inspect"),
        Command("sessions", about, _sessions_command.run, _sessions_command.configure, group="Inspect"),
        Command(
            "replay", "Make recorded calls again, and compare the results.", _run_replay, _configure_replay, group="Use"
        ),
    ]
