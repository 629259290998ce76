"""A project's git worktrees, in which a client such as Claude Code starts the project's servers too."""

import contextlib
import os
from pathlib import Path


def with_worktrees(project: Path) -> list[Path]:
    folders = [project]
    with contextlib.suppress(OSError):
        for link in project.glob(".git/worktrees/*/gitdir"):
            # It names the worktree's own `.git` file, absolutely or from where it stands.
            named = link.parent / os.fsdecode(link.read_bytes()).rstrip("\r\n")
            folders += [named.parent] * (named.name == ".git" and named.is_file())
    return folders
