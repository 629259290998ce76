"""One request to the OS keyring, from stdin to stdout. It is run as a script, and never imported."""

import json
import sys

import keyring
from keyring.backend import KeyringBackend
from keyring.errors import KeyringLocked, NoKeyringError

_SERVICE = "kota"
# Back ends from other packages include some that write plain files.
_OF_THE_SYSTEM = ("SecretService", "libsecret", "kwallet", "macOS", "Windows")


def _backend() -> KeyringBackend:
    chosen = keyring.get_keyring()
    candidates: list[KeyringBackend] = getattr(chosen, "backends", [chosen])
    for backend in candidates:
        if type(backend).__module__.removeprefix("keyring.backends.") in _OF_THE_SYSTEM:
            return backend
    raise NoKeyringError


def _answer(action: str, name: str, value: str) -> dict[str, str | None]:
    try:
        backend = _backend()
        if action == "set":
            backend.set_password(_SERVICE, name, value)
        stored = backend.get_password(_SERVICE, name)
        if action == "remove" and stored is not None:
            backend.delete_password(_SERVICE, name)
    except KeyringLocked:
        return {"problem": "is locked"}
    except (NoKeyringError, RuntimeError):
        return {"problem": "is not available"}
    except Exception as error:
        return {"problem": f"has failed ({type(error).__name__}: {str(error).replace(value or chr(0), '***')})"}
    return {"value": stored}


if __name__ == "__main__":
    json.dump(_answer(*json.load(sys.stdin)), sys.stdout)
