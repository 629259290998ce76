"""The backups and drafts that KOTA has made of files with keys in them."""

import contextlib
import glob
import json
import re
import tomllib
from collections.abc import Collection, Iterable
from pathlib import Path

from kota_core import ConfigError, JsonFile, TextFile
from kota_secrets._finding import keys_in, keys_within

_BACKUP = re.compile(r".+\.(kota|broken)-\d+\.bak")
_DRAFT = re.compile(r"\..+\.\d+\.tmp")
_NAMED_TEXT = re.compile(r'"?([\w-]{1,64})"?\s*[:=]\s*"([^"\n]{1,4096})')
_LARGEST_SEARCHED = 256 << 20


def is_backup(path: Path) -> bool:
    return bool(_BACKUP.fullmatch(path.name))


def remove_copies(paths: list[Path], originals: Iterable[Path], keys: Collection[str]) -> list[Path]:
    """Remove the copies among `paths` that still hold any key, and the drafts that killed writers of `originals` left.

    A draft may end in the middle of a key, so it is not searched. Returns what was removed.
    """
    places = [each for path in originals for each in (path, path.resolve())]
    drafts = [draft for path in places for draft in path.parent.glob(f".{glob.escape(path.name)}.*.tmp")]
    drafts += [path for path in paths if _DRAFT.fullmatch(path.name) and holds(path, keys)]
    backups = [path for path in paths if is_backup(path) and (holds(path, keys) or _has_other_keys(path))]
    removed = []
    for path in dict.fromkeys([*backups, *(each for each in drafts if _DRAFT.fullmatch(each.name))]):
        with contextlib.suppress(OSError):
            path.unlink()
            removed.append(path)
    return removed


def holds(path: Path, keys: Collection[str]) -> bool:
    try:
        data = path.read_bytes() if keys and path.is_file() and path.stat().st_size < _LARGEST_SEARCHED else b""
    except OSError:
        return False
    forms = [form for key in keys for form in forms_of(key)]
    return any(form.encode(encoding) in data for form in forms for encoding in ("utf-8", "utf-16-le"))


def forms_of(key: str) -> set[str]:
    return {key, json.dumps(key)[1:-1], json.dumps(key, ensure_ascii=False)[1:-1]}


def _has_other_keys(backup: Path) -> bool:
    """Those of a server that has stayed in its client, those adopted earlier, and those that are spelt with escapes."""
    try:
        text = TextFile(backup, errors="replace").read_text() or ""
    except ConfigError:
        return False
    try:
        return any(keys_within(tomllib.loads(text) if ".toml." in backup.name else JsonFile(backup).read()))
    except (ConfigError, tomllib.TOMLDecodeError):  # an older KOTA could leave one half written
        return any(keys_in(value, name) for name, value in _NAMED_TEXT.findall(text))
