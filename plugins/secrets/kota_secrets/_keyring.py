"""Secrets in the OS keyring. The methods block.

A process of its own asks the keyring: a locked one may wait for ever on a dialog, and only a process can be ended.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from kota_core import Gateway, JsonFile, KotaError
from kota_secrets._cipher import KEY, OLD_KEY

_READ_SECONDS, _CHANGE_SECONDS = 10, 60


def environment_without_keys(gateway: Gateway) -> dict[str, str]:
    return {name: value for name, value in gateway.environ.items() if name not in (KEY, OLD_KEY)}


class Keyring:
    place = "keyring"

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        # A keyring cannot be listed, so the names are noted here.
        self._index = JsonFile(gateway.home / "secret-names.json")

    def names(self) -> list[str]:
        return sorted(self._index.read().get("keyring", ()))

    def get(self, name: str) -> str | None:
        return self._ask("get", name, "", _READ_SECONDS)

    def set(self, name: str, value: str) -> None:
        if self._ask("set", name, value, _CHANGE_SECONDS) != value:
            raise KotaError(f"The OS keyring did not keep {name} as it was given. Set {KEY} to use KOTA's own store.")
        self._index.update(lambda index: index.update(keyring=sorted({*index.get("keyring", ()), name})))

    def remove(self, name: str) -> bool:
        was_there = self._ask("remove", name, "", _CHANGE_SECONDS) is not None
        if is_listed := name in self.names():
            self._index.update(lambda index: index.update(keyring=[n for n in index["keyring"] if n != name]))
        return was_there or is_listed

    def _ask(self, action: str, name: str, value: str, seconds: int) -> str | None:
        command = [sys.executable, "-P", str(Path(__file__).with_name("_keyring_process.py"))]
        request = json.dumps([action, name, value]).encode()
        try:
            done = subprocess.run(command, input=request, capture_output=True, timeout=seconds, env=self._environment())
            answer = json.loads(done.stdout)
        except subprocess.TimeoutExpired:
            answer = {"problem": f"gave no answer within {seconds} s, so it may be locked"}
        except (OSError, ValueError):
            answer = {"problem": "could not be asked"}
        if "problem" in answer:
            fix = "Unlock it, and try again." if "locked" in answer["problem"] else "Start one, and try again."
            raise KotaError(f"The OS keyring {answer['problem']}. {fix} Without a desktop, set {KEY} instead.")
        stored: str | None = answer["value"]
        return stored

    def _environment(self) -> dict[str, str]:
        environment = environment_without_keys(self._gateway)
        if sys.platform == "linux":  # many clients start KOTA without the address of the user's session bus
            runtime = environment.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}"
            environment.setdefault("DBUS_SESSION_BUS_ADDRESS", f"unix:path={runtime}/bus")
        return environment
