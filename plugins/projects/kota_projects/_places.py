"""Where a folder's project files may be. This runs at each launch, so it only looks at names."""

import contextlib
import os
import stat
from pathlib import Path
from typing import NamedTuple

FILE_NAME = "kota.project.toml"
"""A project's file."""
LOCK_NAME = "kota.lock"
"""Its lock, which stands beside it."""
_LONGEST_LINK = 4096


class Place(NamedTuple):
    root: Path
    main: Path
    """The same folder in the main checkout, if `root` is in a git worktree. Otherwise `root` again."""


def places_above(folder: Path) -> list[Place]:
    """The folder and each above it, the nearest first."""
    top, main = repository_of(folder) or (folder, folder)
    roots = (folder, *folder.parents)
    if top == main:
        return [Place(root, root) for root in roots]
    return [Place(root, main / root.relative_to(top) if root.is_relative_to(top) else root) for root in roots]


def repository_of(folder: Path) -> Place | None:
    """The top of the git checkout that a folder is in."""
    top = next((each for each in (folder, *folder.parents) if os.path.lexists(os.path.join(each, ".git"))), None)
    return Place(top, _main_checkout(top) or top) if top else None


def _main_checkout(top: Path) -> Path | None:
    """A `.git` file can name any repository, so that repository must name this worktree in turn."""
    if (named := _link_in(top / ".git")) is None:
        return None
    own = Path(os.path.realpath(top / named.removeprefix("gitdir:").strip()))
    back = _link_in(own / "gitdir") if own.parts[-3:-1] == (".git", "worktrees") else None
    return own.parents[2] if back and os.path.realpath(own / back) == os.path.realpath(top / ".git") else None


def _link_in(path: Path) -> str | None:
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return os.fsdecode(file.read(_LONGEST_LINK)).replace("\0", "").strip()
    return None


def has_file(root: Path) -> bool:
    """In a folder such as /tmp, where anyone can leave a file, only the user's own counts."""
    try:
        owner = os.lstat(os.path.join(root, FILE_NAME)).st_uid
        return os.name == "nt" or owner == os.getuid() or not root.stat().st_mode & stat.S_ISVTX
    except OSError:
        return False
