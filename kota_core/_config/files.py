"""Text and JSON files as people save them, and writes that cannot lose one."""

import contextlib
import json
import marshal
import os
import stat
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from kota_core._base.errors import ConfigError
from kota_core._base.json import JSON
from kota_core._config import jsonc

MAX_FILE_BYTES = 16 << 20
_LOCK_SECONDS = 30
_ATTEMPTS = 50
_Replace = Callable[[bytes, Callable[[], bool]], bool]
"""Takes the new bytes, and a last check before they take the file's place. Returns whether they did."""


class TextFile:
    """A file in UTF-8, UTF-16 or UTF-32, with or without a byte order mark. Failures are `ConfigError`s."""

    def __init__(self, path: Path, *, errors: str = "strict") -> None:
        """`errors` is as for `bytes.decode`."""
        self.path = path
        self._errors = errors

    def read_text(self) -> str | None:
        """The text, or None when there is no such file."""
        data = self._read_bytes()
        return None if data is None else self._decode(data)

    def update_text(self, change: Callable[[str], str], *, reserve: int = 0) -> None:
        """Replace the text by `change(text)`: atomically, locked against other processes, through a symlink.

        The file keeps its encoding and mode. A new one is readable by its owner only.
        If a program that knows nothing of the lock saves it meanwhile, `change` is called again with the new text.
        If `change` cannot be undone, `reserve` that many bytes: it is then called once, and on a full disk not at all.
        """
        with self._locked() as target, _replacement(target, reserve) as replace:
            if not any(self._attempt(change, replace, is_last_word=bool(reserve)) for _ in range(_ATTEMPTS)):
                raise ConfigError(
                    f"{self.path}: another program keeps saving it, so nothing was changed. Close that, and try again."
                )

    def _attempt(self, change: Callable[[str], str], replace: _Replace, *, is_last_word: bool) -> bool:
        data = self._read_bytes()
        text = self._decode(data or b"")
        if (changed := change(text)) == text:
            return True
        encoded = changed.encode(json.detect_encoding(data or b""), "backslashreplace")
        return replace(encoded, lambda: is_last_word or self._read_bytes() == data)

    def _read_bytes(self) -> bytes | None:
        try:
            with self.path.open("rb") as file:
                if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                    raise ConfigError(f"{self.path}: larger than {MAX_FILE_BYTES >> 20} MiB. Is it the right file?")
                return file.read(MAX_FILE_BYTES)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise ConfigError(f"{self.path}: cannot be read ({error.strerror}). Check its path and mode.") from None

    def _decode(self, data: bytes) -> str:
        try:
            return data.decode(json.detect_encoding(data), self._errors)
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise ConfigError(
                f"{self.path}: line {line}: not valid {error.encoding.upper()}. Save it as UTF-8."
            ) from None

    @contextlib.contextmanager
    def _locked(self) -> Iterator[Path]:
        from filelock import FileLock, Timeout

        target = Path(os.path.realpath(self.path))
        try:
            # A rename would replace a read-only file, and root may write to one; neither is what its owner meant.
            if target.exists() and not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
                raise ConfigError(f"{self.path}: is read-only, so nothing was changed. Make it writable (chmod u+w).")
            target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(target.with_name(f".{target.name}.lock"), timeout=_LOCK_SECONDS):
                yield target
        except Timeout:
            raise ConfigError(f"{self.path}: another process has held its lock for too long. Try again.") from None
        except OSError as error:
            raise ConfigError(
                f"{self.path}: cannot be written ({error.strerror}), so nothing was changed. "
                "Check the disk, and the mode of its folder."
            ) from None


class JsonFile(TextFile):
    """A JSON object that may carry comments, trailing commas and `_comment` keys."""

    def read(self, *, live: bool = False) -> JSON:
        """The object; empty when the file is missing or blank.

        With `live`, for a re-read after an edit, a blank file is an error: it may be half saved.
        """
        text = self.read_text()
        if live and text is not None and not text.strip():
            raise ConfigError(f"{self.path}: is empty. Write {{}} to clear it.")
        return self._parse(text or "")

    def update(self, change: Callable[[JSON], object]) -> JSON:
        """Let `change` edit the object in place, and write the difference. Comments and layout stay."""
        document: JSON = {}

        def rewrite(text: str) -> str:
            document.clear()
            root = self._outline(text)
            # A deep copy, in a tenth of the time: the edit must fit between two saves of the file's own program.
            document.update(marshal.loads(marshal.dumps(root.value, 2)) if root else {})
            change(document)
            changed = jsonc.rewrite(text, document, root)
            if self._parse(changed) != document:
                raise ConfigError(f"{self.path}: could not be changed without harm. Make the change by hand.")
            return changed

        self.update_text(rewrite)
        return document

    def _parse(self, text: str) -> JSON:
        return root.value if (root := self._outline(text)) else {}

    def _outline(self, text: str) -> jsonc.Node | None:
        try:
            root = None if jsonc.is_blank(text) else jsonc.outline(text)
        except jsonc.JsoncError as error:
            raise ConfigError(f"{self.path}: {error}") from None
        if root and not isinstance(root.value, dict):
            raise ConfigError(f"{self.path}: line 1, column 1: expected an object. Put the settings between {{ }}.")
        return root


class RepairableJsonFile(JsonFile):
    def replace_if_broken(self, check: Callable[[JSON], object], fallback: JSON) -> Path | None:
        """If the file fails to parse or to pass `check`, keep it as a backup and write `fallback` instead."""
        with self._locked() as target:
            data = self._read_bytes()
            try:
                check(self._parse(self._decode(data or b"")))
            except ConfigError:
                backup = target.with_name(f"{target.name}.broken-{time.time_ns() // 1_000_000}.bak")
                _replace(backup, data or b"")
                _replace(target, jsonc.rewrite("", fallback).encode())
                return backup
        return None


def _replace(target: Path, data: bytes) -> None:
    with _replacement(target, 0) as replace:
        replace(data, lambda: True)


@contextlib.contextmanager
def _replacement(target: Path, reserve: int) -> Iterator[_Replace]:
    temporary = target.with_name(f".{target.name}.{os.getpid()}.tmp")

    def write(data: bytes) -> None:
        # Over what was reserved, since truncating first would give that space away.
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o600), "wb") as file:
            file.write(data)
            file.truncate()
            os.fsync(file.fileno())

    def replace(data: bytes, is_current: Callable[[], bool]) -> bool:
        write(data)
        with contextlib.suppress(FileNotFoundError):
            old = target.stat()
            temporary.chmod(stat.S_IMODE(old.st_mode))
            with contextlib.suppress(PermissionError, AttributeError):
                os.chown(temporary, old.st_uid, old.st_gid)
        if replaces := is_current():
            temporary.replace(target)
        return replaces

    try:
        if reserve:
            write(os.urandom(reserve))  # zeros would take no room where the file system compresses
        yield replace
    finally:
        temporary.unlink(missing_ok=True)
