"""Walks the notes folder, and never anything outside it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import kota_core

MOST_ENTRIES = 50_000
LARGEST_NOTE = 1 << 20
_MOST_GLOBS, _MOST_GLOB_CHARACTERS = 100, 2000
_NOTE_SUFFIXES = (".md", ".markdown", ".mdx", ".txt")


class Item(NamedTuple):
    path: str
    """From the root, with `/` between parts and after a folder."""
    location: Path
    depth: int
    size: int
    modified: float

    @property
    def is_folder(self) -> bool:
        return self.path.endswith("/")


class Listing(NamedTuple):
    items: list[Item]
    skipped: list[str]


def checked_root(folder: Path, home: Path) -> Path:
    root, home = folder.resolve(), home.resolve()
    if home.is_relative_to(root) or (root.is_relative_to(home) and not root.is_relative_to(home / "workspace")):
        raise kota_core.ToolError(
            f"kota.toml: workspace.folder: {folder} overlaps KOTA's home, which holds secrets. Name a folder of notes."
        )
    if not root.is_dir():
        raise kota_core.ToolError(f"{folder} is not a folder. Create it, or set folder under [workspace] in kota.toml.")
    return root


def walk(root: Path, path: str, exclude: Sequence[str], call: kota_core.Call) -> Listing:
    """Everything under `path`, in tree order. Hidden names are left out, and no symlink is followed."""
    start = _inside(root, path)
    if len(exclude) > _MOST_GLOBS or sum(map(len, exclude)) > _MOST_GLOB_CHARACTERS:
        raise kota_core.ToolError(
            f"exclude: at most {_MOST_GLOBS} globs, of {_MOST_GLOB_CHARACTERS:,} characters in all."
        )
    excluded = kota_core.NamePatterns(map(_as_relative, exclude))
    listing = Listing([], [])
    pending = _children(start, listing, root) if start.is_dir() else [start]
    while pending:
        _stop_if_cancelled(call)
        location = pending.pop()
        relative = _printable(location, root)
        if excluded.matches((relative, location.name)):
            continue
        try:
            status = location.lstat()
        except OSError:
            status = None
        if status is None or location.is_symlink() or location.resolve() != location:
            listing.skipped.append(relative)
        elif location.is_dir() or location.is_file():
            depth, is_folder = len(location.parts) - len(start.parts), location.is_dir()
            listing.items.append(Item(relative + "/" * is_folder, location, depth, status.st_size, status.st_mtime))
            pending += _children(location, listing, root) if is_folder else []
        if len(listing.items) + len(pending) > MOST_ENTRIES:
            raise kota_core.ToolError(f"There are over {MOST_ENTRIES:,} files here. Narrow it with path or exclude.")
    return listing


def _as_relative(glob: str) -> str:
    return "!" * glob.startswith("!") + glob.removeprefix("!").replace("\\", "/").removeprefix("./").strip("/")


def while_wanted(items: Iterable[Item], call: kota_core.Call) -> Iterator[Item]:
    for item in items:
        _stop_if_cancelled(call)
        yield item


def _stop_if_cancelled(call: kota_core.Call) -> None:
    if call.is_cancelled:
        raise kota_core.ToolError("The call was cancelled.")


def read_start(item: Item) -> bytes | None:
    """The first `LARGEST_NOTE` bytes of a note; None for any other kind of file."""
    if item.is_folder or item.location.suffix.lower() not in _NOTE_SUFFIXES:
        return None
    # The file may have become a symlink or a pipe since the walk.
    flags = sum(getattr(os, name, 0) for name in ("O_RDONLY", "O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))
    with open(os.open(item.location, flags), "rb") as file:
        return file.read(LARGEST_NOTE)


def _inside(root: Path, path: str) -> Path:
    try:
        start = (root / path.replace("\\", "/")).resolve(strict=True)
        if not any(part.startswith(".") for part in start.relative_to(root).parts):
            return start
    except (OSError, ValueError, RuntimeError):
        pass
    # One message for all, so that it tells nothing of what exists outside.
    raise kota_core.ToolError(f"path: {path[:200]!r} is not in the notes folder. Give a path that this tool has shown.")


def _children(folder: Path, listing: Listing, root: Path) -> list[Path]:
    try:
        return sorted((child for child in folder.iterdir() if not child.name.startswith(".")), reverse=True)
    except OSError:
        listing.skipped.append(_printable(folder, root))
        return []


def _printable(location: Path, root: Path) -> str:
    return location.relative_to(root).as_posix().encode(errors="replace").decode()
