"""One request to the OS keyring, from stdin to stdout. It is run as a script, and never imported."""

import json
import sys

import keyring
from keyring.backend import KeyringBackend
from keyring.errors import KeyringLocked, NoKeyringError

# Back ends from other packages include some that write plain files.
_OF_THE_SYSTEM = ("SecretService", "libsecret", "kwallet", "macOS", "Windows")


def _backend() -> KeyringBackend:
    chosen = keyring.get_keyring()
    candidates: list[KeyringBackend] = getattr(chosen, "backends", [chosen])
    for backend in candidates:
        if type(backend).__module__.removeprefix("keyring.backends.") in _OF_THE_SYSTEM:
            return backend
    raise NoKeyringError


def _answer(service: str, names: list[str], changes: dict[str, str | None]) -> dict[str, object]:
    try:
        backend = _backend()
        for name, value in changes.items():
            if value is not None:
                backend.set_password(service, name, value)
            elif backend.get_password(service, name) is not None:
                backend.delete_password(service, name)
        stored = {name: backend.get_password(service, name) for name in names}
    except KeyringLocked:
        return {"problem": "is locked"}
    except (NoKeyringError, RuntimeError):
        return {"problem": "is not available"}
    except Exception as error:
        cause = str(error)
        for value in filter(None, changes.values()):
            cause = cause.replace(value, "***")
        return {"problem": f"has failed ({type(error).__name__}: {cause})"}
    return {"values": {name: value for name, value in stored.items() if value is not None}}


if __name__ == "__main__":
    json.dump(_answer(*json.load(sys.stdin)), sys.stdout)
