"""The copy that is made of a file before it is changed."""

import hashlib
import os
import time
from pathlib import Path

from kota_core import ConfigError


def back_up(path: Path) -> Path | None:
    """The copy is whole or absent, and readable by its owner only. None if there is no such file."""
    if not os.path.exists(path):
        return None
    backup = path.with_name(f"{path.name}.kota-{time.time_ns() // 1_000_000}.bak")
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        draft.unlink(missing_ok=True)
        try:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(path.read_bytes())
                file.flush()
                os.fsync(file.fileno())
            draft.replace(backup)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ConfigError(
            f"{backup}: cannot be written ({error.strerror}), so {path.name} was not changed. "
            "Check the disk, and the mode of its folder."
        ) from None
    return backup


def digest(path: Path | None) -> str:
    """Empty if there is no such file."""
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest() if path else ""
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read ({error.strerror}). Check its path and mode.") from None
