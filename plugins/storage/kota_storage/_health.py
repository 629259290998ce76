"""The database's line in `kota doctor`."""

import shutil
from collections.abc import Iterator

from kota_core import Gateway

from ._errors import StorageError
from ._storage import Storage

_LEAST_FREE_BYTES = 1 << 20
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
        else:
            yield "error", "database", f"{engine.name} is damaged: {' '.join(str(verdict).split())}.", _REPAIR
