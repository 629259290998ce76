"""Copying a server's JSON-RPC to a file, only while `kota logs --frames` reads it."""

import contextlib
import time
from collections.abc import Iterable
from pathlib import Path

from kota_core import JSON, Gateway, Secrets, acting_as, encode_json
from kota_toolbox._upstream.log import log_path

MOST_BYTES = 8 << 20
_LONGEST_FRAME = 1 << 20
_LOOK_SECONDS = 1


def frames_path(gateway: Gateway, server: str, user: str | None, reader: int) -> Path:
    """Its reader makes it, and deletes it."""
    return log_path(gateway, server, user).with_suffix(f".{reader}.frames")


class Tap:
    """That of one server, for one user."""

    def __init__(self, gateway: Gateway, server: str, user: str | None) -> None:
        self.readers: list[int] = []
        self._gateway, self._server, self._user = gateway, server, user
        self._looked_at = 0.0

    def copy(self, direction: str, message: JSON, secrets: Secrets, run: int) -> None:
        self._drop_the_dead()
        with contextlib.suppress(OSError, RecursionError, TypeError, ValueError), acting_as(self._user):
            text = encode_json(self._gateway.secrets.redact_json(secrets.withhold(message)))
            if len(text) > _LONGEST_FRAME:
                text = encode_json({"cut": f"{len(text):,} bytes", "beginning": text[:10_000].decode(errors="ignore")})
            line = b'{"at":%.3f,"run":%d,"direction":"%s","message":%s}\n' % (
                time.time(),
                run,
                direction.encode(),
                text,
            )
            for path in (frames_path(self._gateway, self._server, self._user, each) for each in self.readers):
                if (size := path.stat().st_size) < 2 * MOST_BYTES:  # its reader empties it, unless that is stuck
                    with path.open("ab") as file:
                        file.write(line + b'{"left_out":true}\n' * (size + len(line) >= 2 * MOST_BYTES))

    def _drop_the_dead(self) -> None:
        import psutil

        if time.monotonic() > self._looked_at + _LOOK_SECONDS:
            self._looked_at = time.monotonic()
            for reader in [each for each in self.readers if not psutil.pid_exists(each)]:
                self.readers.remove(reader)
                frames_path(self._gateway, self._server, self._user, reader).unlink(missing_ok=True)


class Taps:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._taps: dict[tuple[str, str | None], Tap] = {}

    def of(self, server: str, user: str | None) -> Tap:
        if (server, user) not in self._taps:
            self._taps[server, user] = Tap(self._gateway, server, user)
        return self._taps[server, user]

    def follow(self, readers: Iterable[tuple[str, str | None, int]]) -> None:
        for tap in self._taps.values():
            tap.readers = []
        for server, user, pid in readers:
            self.of(server, user).readers.append(pid)
