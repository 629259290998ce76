"""Secrets in the OS keyring, where each home has a service of its own. The methods block.

A process of its own asks the keyring: a locked one may wait for ever on a dialog, and only a process can be ended.
"""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from kota_core import JSON, ConfigError, Gateway, JsonFile, KotaError
from kota_secrets._cipher import KEY, OLD_KEY

# Where there is a desktop, the keyring may ask its user for a password.
_READ_SECONDS, _CHANGE_SECONDS, _DIALOG_SECONDS = 10, 60, 120
# Up to 0.2.0 all homes had this one. Its entries are copied and never removed, since any home may still need them.
_SHARED = "kota"
_PARTED = "(parted)"
"""The entry of the shared service that says when the first home left it. No secret can have this name."""


def environment_without_keys(gateway: Gateway) -> dict[str, str]:
    return {name: value for name, value in gateway.environ.items() if name not in (KEY, OLD_KEY)}


class Keyring:
    place = "keyring"

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._home = gateway.home
        # A keyring cannot be listed, so the names are noted here, with the service and the folder that it belongs to.
        self._index = JsonFile(gateway.home / "secret-names.json")

    def names(self) -> list[str]:
        return sorted(self._index.read().get("keyring", ()))

    def values(self) -> list[str]:
        return list(self._read(names).values()) if (names := self.names()) else []

    def get(self, name: str) -> str | None:
        return self._read([name]).get(name) if name in self.names() else self._inherited(name)

    def take(self, name: str) -> str | None:
        """`get`, for a secret that the home is about to use. One that it inherits becomes its own."""
        if (value := self.get(name)) is not None and name not in self.names():
            with contextlib.suppress(ConfigError):
                self.set(name, value)
        return value

    def set(self, name: str, value: str) -> None:
        self._write(self._own_service(), {name: value})
        self._index.update(lambda index: index.update(keyring=sorted({*index.get("keyring", ()), name})))

    def remove(self, name: str) -> bool:
        def drop(index: JSON) -> None:
            index["keyring"] = [each for each in index["keyring"] if each != name]
            index["removed"] = sorted({*index.get("removed", ()), name})  # or it would be inherited again

        if is_listed := name in self.names() or self.take(name) is not None:
            self._ask(self._own_service(), [name], {name: None})
            self._index.update(drop)
        return is_listed

    def _read(self, names: Sequence[str]) -> dict[str, str]:
        try:
            service = self._own_service()
        except ConfigError:  # a home that cannot be written reads where it always has
            service = self._index.read().get("service", _SHARED)
        return self._ask(service, names)

    def _own_service(self) -> str:
        """A copy of a home, and a home from before each had a service, first copy their entries into a new one."""

        def part(index: JSON) -> None:
            if self._is_own(index):  # another process was quicker
                return
            service, names = f"kota-{os.urandom(8).hex()}", index.get("keyring", [])
            if names:
                values = self._ask(index["service"], names) if "service" in index else self._of_shared(names)
                self._write(service, {name: values[name] for name in names if name in values})
            index.update(service=service, home=os.path.realpath(self._home), inode=str(self._home.stat().st_ino))

        if not self._is_own(index := self._index.read()):
            index = self._index.update(part)
        return str(index["service"])

    def _is_own(self, index: JSON) -> bool:
        """A folder that is moved keeps its inode, and leaves nothing behind. A snapshot keeps only the first."""
        if "service" not in index or index.get("inode") != str(self._home.stat().st_ino):
            return False
        return not os.path.exists(former := index.get("home", "")) or self._home.samefile(former)

    def _inherited(self, name: str) -> str | None:
        """A home that is older than the parting may have used a shared entry which another home had set."""
        if name in self._index.read().get("removed", ()):
            return None
        values = self._of_shared([name])
        return values[name] if name in values and self._oldest_change() < float(values[_PARTED]) else None

    def _of_shared(self, names: Sequence[str]) -> dict[str, str]:
        values = self._ask(_SHARED, [*names, _PARTED])
        if values and _PARTED not in values:
            values |= self._ask(_SHARED, [_PARTED], {_PARTED: str(time.time())})
        return values

    def _oldest_change(self) -> float:
        return min((each.lstat().st_mtime for each in self._home.glob("*")), default=time.time())

    def _write(self, service: str, values: Mapping[str, str]) -> None:
        for name, _ in values.items() - self._ask(service, list(values), values).items():
            raise KotaError(f"The OS keyring did not keep {name} as it was given. Set {KEY} to use KOTA's own store.")

    def _ask(
        self, service: str, names: Sequence[str], changes: Mapping[str, str | None] | None = None
    ) -> dict[str, str]:
        """The values that these names have after the changes, in which None removes one."""
        command = [sys.executable, "-P", str(Path(__file__).with_name("_keyring_process.py"))]
        request, seconds = json.dumps([service, names, changes or {}]), _CHANGE_SECONDS if changes else _READ_SECONDS
        if sys.platform == "darwin" or self._gateway.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}:
            seconds = _DIALOG_SECONDS
        try:
            done = subprocess.run(
                command, input=request.encode(), capture_output=True, timeout=seconds, env=self._environment()
            )
            answer = json.loads(done.stdout)
        except subprocess.TimeoutExpired:
            answer = {"problem": f"gave no answer within {seconds} s, so it may be locked"}
        except (OSError, ValueError):
            answer = {"problem": "could not be asked"}
        if "problem" in answer:
            fix = "Unlock it, and try again." if "locked" in answer["problem"] else "Start one, and try again."
            raise KotaError(f"The OS keyring {answer['problem']}. {fix} Without a desktop, set {KEY} instead.")
        return dict(answer["values"])

    def _environment(self) -> dict[str, str]:
        environment = environment_without_keys(self._gateway)
        if sys.platform == "linux":  # many clients start KOTA without the address of the user's session bus
            runtime = environment.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}"
            environment.setdefault("DBUS_SESSION_BUS_ADDRESS", f"unix:path={runtime}/bus")
        return environment
