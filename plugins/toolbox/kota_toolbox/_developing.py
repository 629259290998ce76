"""`kota restart`, and `kota logs --follow`."""

import contextlib
import json
import os
import signal
import sys
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from kota_core import JSON, ConfigError, Gateway, decode_json, made_visible, printable
from kota_toolbox._orders import ordered
from kota_toolbox._status import running_gateways
from kota_toolbox._upstream.frames import MOST_BYTES, frames_path
from kota_toolbox._upstream.log import SIGNED_IN, ServerLog, log_path

_LOOK_SECONDS = 0.05
_TAKING_SECONDS, _RESTART_SECONDS = 10, 180


def restart_everywhere(gateway: Gateway, server: str) -> JSON:
    """How many `runs` were restarted, and their `errors`. It blocks."""
    with ordered(gateway.home, "restart", server) as key:
        outcomes = _outcomes(gateway, key)
    return {
        "runs": sum(each["runs"] for each in outcomes),
        "errors": sorted({e for each in outcomes for e in each["errors"]}),
    }


def forgive_everywhere(gateway: Gateway, server: str) -> None:
    """After a sign-in. It blocks."""
    ServerLog(gateway, server, None).write(SIGNED_IN)
    with contextlib.suppress(ConfigError, OSError):  # the sign-in has worked, also on a home that is read-only
        if running_gateways(gateway.home):
            with ordered(gateway.home, "forgive", server) as key:
                _outcomes(gateway, key)


def _outcomes(gateway: Gateway, key: str) -> list[JSON]:
    """Once every running gateway has carried out this order."""
    began = time.monotonic()
    while True:
        waited, orders = (
            time.monotonic() - began,
            {each["pid"]: each.get("orders", {}) for each in running_gateways(gateway.home)},
        )
        late = [pid for pid, own in orders.items() if own.get(key) is None]
        if not any(waited < (_RESTART_SECONDS if key in orders[pid] else _TAKING_SECONDS) for pid in late):
            unheard = [f"The gateway {pid} has not done it in time. It may have older code." for pid in late]
            return [own[key] for own in orders.values() if own.get(key)] + [{"runs": 0, "errors": unheard}]
        time.sleep(_LOOK_SECONDS)


def follow(gateway: Gateway, server: str, user: str | None, *, frames: bool, as_json: bool) -> None:
    """Until it is interrupted."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the frames are deleted
    log = _Tail(log_path(gateway, server, user))
    with _tapped(gateway, server, user) if frames else contextlib.nullcontext() as tapped:
        print(printable(f"Following {server}. Ctrl-C ends this."), file=sys.stderr, flush=True)
        while True:
            for line in log.lines():
                text = printable(line.decode(errors="replace"))
                print(json.dumps({"log": text}) if as_json else text)
            for line in tapped.lines() if tapped else ():
                with contextlib.suppress(ValueError):
                    print(json.dumps(frame) if (frame := decode_json(line)) and as_json else _shown(frame))
            sys.stdout.flush()
            time.sleep(_LOOK_SECONDS)


def _shown(frame: JSON) -> str:
    if frame.get("left_out"):
        return "Frames are left out here, since they came faster than they were read."
    arrow = "->" if frame["direction"] == "sent" else "<-"
    at = datetime.fromtimestamp(frame["at"]).isoformat(" ", "milliseconds")
    return f"{at} [{frame['run']}] {arrow} {made_visible(frame['message'])}"


@contextlib.contextmanager
def _tapped(gateway: Gateway, server: str, user: str | None) -> Iterator["_Tail"]:
    (path := frames_path(gateway, server, user, os.getpid())).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.touch(0o600)
    try:
        tail = _Tail(path, empties_at=MOST_BYTES)
        with ordered(gateway.home, "frames", server, user) as key:
            _outcomes(gateway, key)
            yield tail
    finally:
        path.unlink(missing_ok=True)


class _Tail:
    """What is appended to a file from now on, also after it has been renamed and begun anew."""

    def __init__(self, path: Path, empties_at: float = float("inf")) -> None:
        self._path, self._empties_at = path, empties_at
        status = _status_of(path)
        self._number, self._place = (status.st_ino, status.st_size) if status else (-1, 0)

    def lines(self) -> list[bytes]:
        if (status := _status_of(self._path)) is None:
            return []
        rest = []
        if status.st_ino != self._number:
            old = _status_of(older := self._path.with_name(f"{self._path.name}.1"))
            rest = self._read(older) if old and old.st_ino == self._number else []
            self._number, self._place = status.st_ino, 0
        rest += self._read(self._path)
        if self._place > self._empties_at:
            with contextlib.suppress(OSError):  # Windows renames no file that is open
                self._path.replace(older := self._path.with_name(f"{self._path.name}.1"))
                self._path.touch(0o600)
                rest += self._read(older)
                older.unlink()
                self._number, self._place = self._path.stat().st_ino, 0
        return rest

    def _read(self, path: Path) -> list[bytes]:
        with contextlib.suppress(OSError), path.open("rb") as file:
            file.seek(self._place)
            lines = file.read().split(b"\n")[:-1]
            self._place += sum(len(line) + 1 for line in lines)
            return lines
        return []


def _status_of(path: Path) -> os.stat_result | None:
    with contextlib.suppress(OSError):
        return path.stat()
    return None
