"""One request to the OS keyring, from stdin to stdout. It is run as a script, and never imported."""

import json
import os
import re
import sys

import keyring
from keyring.backend import KeyringBackend
from keyring.errors import KeyringLocked, NoKeyringError

# Back ends from other packages include some that write plain files.
_OF_THE_SYSTEM = ("SecretService", "libsecret", "kwallet", "macOS", "Windows")
# Windows holds 2,560 bytes of UTF-16 in an entry, and a character takes up to four.
_MOST_BYTES, _CHARACTERS_IN_A_PART = 2560, 640
_IN_PARTS = re.compile(r"\(in (\d+) parts, ([0-9a-f]{8})\)")


def _backend() -> KeyringBackend:
    chosen = keyring.get_keyring()
    candidates: list[KeyringBackend] = getattr(chosen, "backends", [chosen])
    for backend in candidates:
        if type(backend).__module__.removeprefix("keyring.backends.") in _OF_THE_SYSTEM:
            return backend
    raise NoKeyringError


def _parts_of(name: str, stored: str | None) -> list[str]:
    """The entries that hold a value which is too long for one. No secret can have such a name."""
    found = _IN_PARTS.fullmatch(stored or "")
    return [f"{name} ({found[2]} {number})" for number in range(int(found[1]))] if found else []


def _read(backend: KeyringBackend, service: str, name: str) -> str | None:
    stored = backend.get_password(service, name)
    pieces = [backend.get_password(service, part) for part in _parts_of(name, stored)] or [stored]
    return None if None in pieces else "".join(map(str, pieces))


def _change(backend: KeyringBackend, service: str, name: str, value: str | None) -> None:
    """New parts have new names, so that a change which is cut short leaves the earlier value whole."""
    earlier = backend.get_password(service, name)
    is_limited = type(backend).__module__.endswith(".Windows")
    if value and (_IN_PARTS.fullmatch(value) or (is_limited and len(value.encode("utf-16-le")) > _MOST_BYTES)):
        pieces = [value[at : at + _CHARACTERS_IN_A_PART] for at in range(0, len(value), _CHARACTERS_IN_A_PART)]
        value = f"(in {len(pieces)} parts, {os.urandom(4).hex()})"
        for part, piece in zip(_parts_of(name, value), pieces, strict=True):
            backend.set_password(service, part, piece)
    if value is not None:
        backend.set_password(service, name, value)
    for each in [name] * (value is None) + _parts_of(name, earlier):
        if backend.get_password(service, each) is not None:
            backend.delete_password(service, each)


def _answer(service: str, names: list[str], changes: dict[str, str | None]) -> dict[str, object]:
    try:
        backend = _backend()
        for name, value in changes.items():
            _change(backend, service, name, value)
        stored = {name: _read(backend, service, name) for name in names}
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
