"""Which paths hold what git or a client will run or obey. All paths here are absolute, with links resolved."""

import os
import re
import stat
import time
from collections.abc import Iterable, Iterator

_OF_GIT = {".gitconfig", ".gitmodules", ".githooks", ".husky", ".pre-commit-config.yaml", "lefthook.yml", ".lefthook"}
_OF_CLIENTS = {".mcp.json", ".claude.json", "opencode.json", "opencode.jsonc", "claude_desktop_config.json"}
_OF_CLIENTS |= {".claude", ".codeium", ".codex", ".cursor", ".gemini", ".opencode", ".vscode", ".windsurf", ".zed"}
_OF_CLIENTS |= {".continue", ".copilot", ".kiro", ".roo", ".qwen", ".cline", ".devin", ".junie", "mcp_config.json"}
NAMES = _OF_GIT | _OF_CLIENTS | {"kota.project.toml", "kota.lock"}
# The rest of a git folder stays open, so that a server can commit.
_IN_A_GIT_FOLDER = {"hooks", "config", "config.worktree", "commondir", "gitdir"}
_PATH_SETTING = re.compile(
    r'(?:^|\])\s*(hookspath|fsmonitor|templatedir|path)\s*=\s*(?:"(.*?)"|([^#;\n]*))', re.I | re.M
)
_DEEPEST_INCLUDE = 10
_FRESH_SECONDS = 1


class Protected:
    def __init__(self, granted: list[str], own: list[str], pinned: list[str], hooks: list[str]) -> None:
        """`own` are the server's private folders. `hooks` are the user's settings that start at each repository."""
        self._granted, self._own, self._pinned, self._hooks = granted, own, pinned, hooks
        self._named_in: dict[str, list[str]] = {}
        self._read_at = 0.0

    def refuses(self, path: str, *, leaves: bool = False, reroutes: bool = False, deletes: bool = False) -> bool:
        """`leaves`: the name is removed. `reroutes`: a folder is moved from or to it, or it is a symbolic link."""
        if _is_within(path, "/proc"):  # there is this program's own memory
            return True
        root = max((each for each in (*self._granted, *self._own) if _is_within(path, each)), key=len, default=None)
        if root is None or root in self._own:
            return False
        if deletes and (place := path.find("/node_modules/", len(root))) >= 0:
            # Many packages ship their authors' settings, and npm must be able to clear them.
            return self.refuses(f"{path[:place]}/node_modules")
        # Whoever grants a folder within a protected one means it.
        names = path[len(os.path.dirname(root)) :].casefold().split("/")
        if NAMES.intersection(names) or names[-1].endswith(".code-workspace") or _is_gits(path, leaves, reroutes):
            return True
        return any(
            (_is_within(path, each) and _is_within(each, root)) or (reroutes and _is_within(each, path))
            for each in self._pinned_around(path)
        )

    def forget(self) -> None:
        """Call it when a folder has moved."""
        self._named_in.clear()

    def _pinned_around(self, path: str) -> Iterator[str]:
        if time.monotonic() - self._read_at > _FRESH_SECONDS:
            self._named_in, self._read_at = {}, time.monotonic()
        yield from self._pinned
        for folder in _folders_above(path):
            if folder not in self._named_in:
                self._named_in[folder] = list(named_in(folder, self._hooks))
            yield from self._named_in[folder]


def named_in(folder: str, hooks: Iterable[str]) -> Iterator[str]:
    """What a folder's hooks and configs lead to under other names: through links, and through git's settings."""
    paths = [f"{folder}/{name}" for name in NAMES]
    if os.path.lexists(git := f"{folder}/.git"):
        git = os.path.join(folder, _text_of(git).removeprefix("gitdir:").strip() or ".git")
        common = os.path.join(git, _text_of(f"{git}/commondir").strip())
        includes, settings = git_settings([f"{common}/config", f"{git}/config.worktree"])
        paths += [f"{common}/hooks", *includes, *(os.path.join(folder, each) for each in (*settings, *hooks))]
    for path in paths:
        if os.path.lexists(path) or os.path.basename(path) not in NAMES:
            yield from with_targets(path)


def with_targets(path: str) -> Iterator[str]:
    """A path, and where it leads if it, or one of its files, is a link."""
    yield from (os.path.normpath(path), os.path.realpath(path))
    try:
        with os.scandir(path) as entries:
            yield from [os.path.realpath(each) for each in entries if each.is_symlink()]
    except OSError:
        return


def git_settings(configs: Iterable[str], depth: int = _DEEPEST_INCLUDE) -> tuple[list[str], list[str]]:
    """These configs with those that they include; and the hooks that they name, which may be relative."""
    files, hooks = list(configs), []
    for config in list(files):
        for key, quoted, plain in _PATH_SETTING.findall(_text_of(config)):
            value = os.path.expanduser(quoted or plain.strip())
            if key.lower() != "path":
                hooks += [value] if value else []
            elif value and depth:
                included, named = git_settings([os.path.join(os.path.dirname(config), value)], depth - 1)
                files, hooks = files + included, hooks + named
    return files, hooks


def _is_gits(path: str, leaves: bool, reroutes: bool) -> bool:
    """Git takes any folder with a HEAD for its own, as it does a bare repository, a submodule's or a worktree's."""
    parent, name = os.path.split(path)
    if name.casefold() == ".git" or (reroutes and "/.git/" in path.casefold()):
        return True
    if re.search(r"/\.git/(logs/)?refs/remotes/", path):  # there a HEAD stands beside branches, which have any name
        return False
    comes_or_goes = name.casefold() == "head" and (leaves or not _has_head(parent))
    if comes_or_goes and any(os.path.lexists(f"{parent}/{each}") for each in _IN_A_GIT_FOLDER):
        return True
    return any(
        os.path.basename(each).casefold() in _IN_A_GIT_FOLDER and _is_git_folder(os.path.dirname(each))
        for each in (path, *_folders_above(path))
    )


def _is_git_folder(folder: str) -> bool:
    return _has_head(folder) or bool(re.search(r"/\.git(/(modules|worktrees)/[^/]+)*$", folder, re.I))


def _has_head(folder: str) -> bool:
    return os.path.isfile(f"{folder}/HEAD") or os.path.islink(f"{folder}/HEAD")


def _text_of(path: str) -> str:
    """A `PermissionError` passes, since a server could close a folder to hide the settings in it."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return ""
    except (FileNotFoundError, NotADirectoryError):
        return ""
    with open(path, "rb") as file:
        return os.fsdecode(file.read(1 << 20))


def _folders_above(path: str) -> Iterator[str]:
    while (path := os.path.dirname(path)) != "/":
        yield path


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")
