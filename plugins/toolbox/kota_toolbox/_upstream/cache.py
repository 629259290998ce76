"""What servers offer, kept on disk. Losing it costs one start of each."""

import contextlib
import hashlib
import os
import shutil
from pathlib import Path

from kota_core import JSON, decode_json, encode_json
from kota_toolbox._upstream.listing import LISTS
from kota_toolbox._upstream.persona import OFFERED

_FORMAT = 1
_MOST_VARIANTS = 256


def _digest(value: object) -> str:
    return hashlib.sha256(encode_json(value)).hexdigest()[:32]


class Cache:
    """One server's listing, keyed by its config and by what KOTA offers it.

    A server that stands alone has a variant for each kind of client and folder, since it may list other tools for each.
    """

    def __init__(self, folder: Path, fingerprint: str, variant: object) -> None:
        self._variants = folder / "catalog" / _digest([_FORMAT, fingerprint, OFFERED])
        self._is_variant = variant is not None
        self._path = (self._variants / _digest(variant) if self._is_variant else self._variants).with_suffix(".json")

    def read(self) -> JSON | None:
        return _read(self._path)

    def read_newest(self) -> JSON | None:
        """Of all its variants, and the listing that is none."""
        written = {}
        for path in (self._variants.with_suffix(".json"), *self._variants.glob("*.json")):
            with contextlib.suppress(OSError):
                written[path] = path.stat().st_mtime_ns
        return next(filter(None, map(_read, sorted(written, key=written.__getitem__, reverse=True))), None)

    def write(self, listing: JSON) -> None:
        with contextlib.suppress(OSError):
            self._variants.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_private(self._path, encode_json(listing))
            if self._is_variant:
                for old in sorted(self._variants.glob("*.json"), key=os.path.getmtime)[:-_MOST_VARIANTS]:
                    old.unlink()

    def forget(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()

    def forget_all(self) -> None:
        self.forget_variants()
        with contextlib.suppress(OSError):
            self._variants.with_suffix(".json").unlink()

    def forget_variants(self) -> None:
        shutil.rmtree(self._variants, ignore_errors=True)


def _read(path: Path) -> JSON | None:
    try:
        listing = decode_json(path.read_bytes())
        whole = all(isinstance(item[LISTS[key][2]], str) for key in LISTS for item in listing[key])
        return listing if whole and isinstance(listing["eras"], dict) and "capabilities" in listing else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def write_private(path: Path, data: bytes) -> None:
    """Replace a file that only KOTA writes, in one step, in a folder that only its owner can enter."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    temporary = path.with_suffix(f".{os.getpid()}.tmp")
    temporary.write_bytes(data)
    temporary.replace(path)
