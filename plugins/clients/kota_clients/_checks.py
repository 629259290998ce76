"""For `kota doctor`: whether the clients that were pointed at KOTA can still start it."""

import shutil
from collections.abc import Iterator

from kota_clients._clients import known_clients
from kota_clients._documents import value_at
from kota_clients._record import Records
from kota_clients._survey import survey
from kota_core import Gateway


def check_clients(gateway: Gateway) -> Iterator[object]:
    from kota_doctor import Finding  # only the doctor calls this, so it need not be a dependency

    for path, record in Records(gateway).all().items():
        client = known_clients()[record["client"]]
        file, subject, again = survey(path, client, []), f"client {client.key}", f"Run `kota install {client.key}`."
        commands = [value_at(file.document, *found.place, "command") for found in file.found if found.is_kota]
        if missing := [command for command in commands if isinstance(command, str) and not shutil.which(command)]:
            yield Finding("error", subject, f"{path} starts {missing[0]}, which does not exist.", again)
        elif commands:
            yield Finding("ok", subject, f"{path} starts KOTA.")
        elif path == client.path:
            yield Finding("warning", subject, f"{path} no longer names KOTA.", again)
