"""`kota stop`."""

import contextlib
import sys
from argparse import Namespace
from pathlib import Path

from kota_core import Gateway, KotaError, print_json
from kota_resident import folder_of_sockets
from kota_resident._door import sockets_in
from kota_resident._stub.address import connect

_ANSWER_SECONDS, _QUIET_SECONDS = 10, 2


def stop(gateway: Gateway, arguments: Namespace) -> None:
    stopping, silent = [], []
    for path in sockets_in(Path(folder_of_sockets(str(gateway.home)))):
        try:
            with contextlib.suppress(ConnectionError):  # it has just ended by itself
                if link := connect(str(path.parent), path.name):
                    link.socket.settimeout(_ANSWER_SECONDS)
                    link.send(("stop",))
                    if answer := link.receive():
                        stopping.append((link, {"pid": answer[1], "sessions": answer[2]}))
        except OSError:
            silent.append(path.name.partition("-")[0])
    for link, resident in stopping:
        link.socket.settimeout(_QUIET_SECONDS)
        try:
            link.receive()
        except TimeoutError:
            print(f"Waiting for the calls of the resident {resident['pid']}…", file=sys.stderr)
            link.socket.settimeout(None)
            link.receive()
    if silent:
        raise KotaError(f"The resident {' and '.join(silent)} does not answer. End that process with `kill -9`.")
    if arguments.json:
        print_json({"stopped": [resident for _, resident in stopping]})
        return
    for _, resident in stopping:
        print(f"The resident {resident['pid']} has ended. Sessions that ended with it: {resident['sessions']}.")
    if not stopping:
        print(f"No resident gateway is running on {gateway.home}.")
