"""A record of each call: who, what, the outcome, the duration and the size of the answer."""

import time
from collections.abc import Callable, Iterable

from kota_audit._command import configure, run
from kota_audit._history import History
from kota_audit._recorder import BATCH_SECONDS, Recorder
from kota_audit._settings import AuditSettings
from kota_audit._store import MIGRATIONS, AuditStore
from kota_core import Bundle, Command, hookimpl
from kota_storage import Storage

__all__ = ["History"]


def _store(bundle: Bundle) -> AuditStore:
    return AuditStore(bundle.gateway.service(Storage).database(bundle.key, MIGRATIONS, shared=True))


@hookimpl
def kota_register(bundle: Bundle) -> None:
    settings = bundle.settings(AuditSettings)
    store = _store(bundle)
    bundle.provide(History, History(bundle.gateway, store, records_owner=settings.record == "all"))
    if settings.record == "none":
        return
    recorder = Recorder(bundle, store, settings)
    bundle.add_interceptor(recorder.intercept, order=-100)
    bundle.add_lifespan(recorder.writing)
    if settings != AuditSettings():
        bundle.mark_configured()


@hookimpl
def kota_users(bundle: Bundle) -> list[Callable[[], Iterable[str]]]:
    return [_store(bundle).users]


@hookimpl
def kota_forget_user(bundle: Bundle) -> list[Callable[[str], object]]:
    def forget(user: str) -> None:
        time.sleep(2 * BATCH_SECONDS)  # running gateways may not yet have written the user's last calls
        _store(bundle).forget(user)

    return [forget]


@hookimpl
def kota_commands() -> list[Command]:
    return [Command("audit", "Show the history of calls.", run, configure, group="Inspect")]
