"""The database's line in `kota doctor`."""

import shutil
from collections.abc import Iterator

from kota_core import Gateway

from ._backend import Backend
from ._errors import StorageError
from ._storage import Storage

_LEAST_FREE_BYTES = 1 << 20
_REPAIR_A_USER = "Put their file back, or erase them with `kota user erase` and restore an export."
_REPAIR = "Restore an export with `kota restore`, or move the file away to start with an empty one."


def check_database(gateway: Gateway) -> Iterator[tuple[str, str, str, str]]:
    backend = gateway.service(Storage).backend
    if gateway.home.exists() and shutil.disk_usage(gateway.home).free < _LEAST_FREE_BYTES:
        yield "error", "disk", f"The disk of {gateway.home} is full, so nothing can be stored.", "Free some space."
    if not backend.exists:
        return
    try:
        with (engine := backend.open()).reading() as connection:
            verdict = connection.exec_driver_sql("PRAGMA quick_check(1)").scalar() if engine.is_sqlite else "ok"
    except StorageError as error:
        is_damaged = "malformed" in str(error) or "not a database" in str(error)
        yield "error", "database", str(error), _REPAIR if is_damaged else "Correct that."
    else:
        if verdict == "ok":
            yield "ok", "database", engine.name, ""
            yield from _check_users(backend)
        else:
            yield "error", "database", f"{engine.name} is damaged: {' '.join(str(verdict).split())}.", _REPAIR


def _check_users(backend: Backend) -> Iterator[tuple[str, str, str, str]]:
    engine = backend.open()
    for user, space in backend.spaces().all().items():
        try:
            with engine.reading(space) as connection:
                verdict = connection.exec_driver_sql("PRAGMA quick_check(1)").scalar() if engine.is_sqlite else "ok"
        except StorageError as error:
            verdict = str(error)
        if verdict != "ok":
            yield "error", f"data of {user}", " ".join(str(verdict).split()), _REPAIR_A_USER
