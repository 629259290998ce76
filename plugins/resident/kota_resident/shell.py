"""How a command uses the resident: as any client does, through a `kota stdio` of its own."""

import contextlib
import itertools
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO

from kota_core import (
    JSON,
    Gateway,
    KotaError,
    ProtocolError,
    __version__,
    ask_yes_or_no,
    decode_json,
    encode_json,
    wire,
)
from kota_resident._stdio_command import stdio_command

__all__ = ["Client", "connected"]


class Client:
    """Its methods block."""

    def __init__(self, stub: "subprocess.Popen[bytes]", log: IO[bytes]) -> None:
        self._stub, self._log, self._ids = stub, log, itertools.count(1)

    def request(self, method: str, params: JSON) -> JSON:
        """The result. Raises `ProtocolError` for the gateway's error, and `KotaError` if it has ended."""
        self._send({"id": (number := next(self._ids)), "method": method, "params": params})
        for message in self._messages():
            if "method" not in message and message.get("id") == number:
                if "error" in message:
                    raise ProtocolError.from_wire(message["error"])
                return dict(message["result"])
            if "method" in message and "id" in message:
                self._send({"id": message["id"], "result": _answer(message)})
        raise KotaError(self.wait() or "The gateway has ended.")

    def wait(self) -> str:
        """Until the gateway ends this session. Gives its reason, if it has failed."""
        for _ in self._messages():
            pass
        if not self._stub.wait():
            return ""
        self._log.seek(0)
        return self._log.read().decode(errors="replace").rpartition("kota: ")[2].strip()

    def _send(self, message: JSON) -> None:
        assert self._stub.stdin
        with contextlib.suppress(OSError):  # its output ends too
            self._stub.stdin.write(encode_json({"jsonrpc": "2.0", **message}) + b"\n")
            self._stub.stdin.flush()

    def _messages(self) -> Iterator[JSON]:
        for line in self._stub.stdout or ():
            with contextlib.suppress(ValueError):  # a resident that dies may leave half a line
                yield decode_json(line)


def _answer(request: JSON) -> JSON:
    """A terminal can only say yes or no."""
    params = request.get("params") or {}
    if request["method"] != "elicitation/create" or params.get("requestedSchema", {}).get("properties") != {}:
        return {"action": "cancel"}
    return {"action": "accept", "content": {}} if ask_yes_or_no(str(params.get("message"))) else {"action": "decline"}


@contextlib.contextmanager
def connected(gateway: Gateway, name: str, flags: Sequence[str] = (), *, asks: bool = False) -> Iterator[Client]:
    """A greeted client of this name. `flags` are those of `kota stdio`. If it `asks`, the terminal can say yes."""
    command = [*stdio_command(gateway, "kota_resident._stub"), *flags]
    with tempfile.TemporaryFile() as log:
        stub = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)
        try:
            client, info = Client(stub, log), {"name": name, "version": __version__}
            greeting = {"protocolVersion": wire.HANDSHAKE_VERSIONS[-1], "clientInfo": info}
            client.request("initialize", greeting | {"capabilities": {"elicitation": {}} if asks else {}})
            yield client
        finally:
            stub.terminate()  # which cancels a call in flight
            with contextlib.suppress(OSError):
                stub.communicate()
