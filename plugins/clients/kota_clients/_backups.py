"""The copy that is made of a file before it is changed."""

import glob
import hashlib
import os
import time
from collections.abc import Callable
from pathlib import Path

from kota_core import ConfigError, TextFile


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


def backups_of(path: Path) -> list[Path]:
    return sorted(path.parent.glob(f"{glob.escape(path.name)}.kota-*.bak"))


def rewrite_backup(backup: Path, change: Callable[[str], str]) -> None:
    TextFile(backup).update_text(change)
    backup.with_name(f".{backup.name}.lock").unlink(missing_ok=True)  # nobody else writes a backup


def digest(path: Path | None) -> str:
    """Empty if there is no such file."""
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest() if path else ""
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read ({error.strerror}). Check its path and mode.") from None
