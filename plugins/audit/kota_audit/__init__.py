"""A record of each call: who, what, the outcome and the duration."""

from functools import partial
from typing import Annotated, Literal

from attrs import frozen

from kota_audit._command import configure, run
from kota_audit._recorder import Recorder
from kota_audit._store import MIGRATIONS, AuditStore
from kota_core import Bundle, Command, hookimpl
from kota_storage import Storage

__all__: list[str] = []


@frozen
class AuditSettings:
    record: Annotated[Literal["team", "all", "none"], "Whose calls: those of tokens and JWTs, or the owner's too."] = (
        "team"
    )
    arguments: Annotated[bool, "Record the arguments too, with secrets masked."] = False
    retention_days: Annotated[float, "Delete older records; 0 keeps them all.", {"minimum": 0, "maximum": 36500}] = 90


def _store(bundle: Bundle) -> AuditStore:
    return AuditStore(bundle.gateway.service(Storage).database(bundle.key, MIGRATIONS))


@hookimpl
def kota_register(bundle: Bundle) -> None:
    settings = bundle.settings(AuditSettings)
    if settings.record == "none":
        return
    recorder = Recorder(bundle, _store(bundle), settings.record == "all", settings.arguments, settings.retention_days)
    bundle.add_interceptor(recorder.intercept, order=-100)
    bundle.add_lifespan(recorder.writing)
    if settings != AuditSettings():
        bundle.mark_configured()


@hookimpl
def kota_commands(bundle: Bundle) -> list[Command]:
    return [Command("audit", "Show the record of calls.", partial(run, _store(bundle)), configure, group="Inspect")]
