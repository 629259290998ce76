"""What the guard of a server's writes must know from outside the sandbox, and how it is started."""

import contextlib
import glob
import json
import os
import platform
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from kota_core import ConfigError
from kota_sandbox._guard.protected import NAMES, git_settings, named_in, with_targets

_OLDEST_KERNEL = (5, 14)
_IN_SETTINGS_FOLDER = ("git", "opencode", "zed", "Claude", "Code", "goose", "devin")
_NAMING_A_CONFIG = ["CLAUDE_CONFIG_DIR", "CODEX_HOME", "OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR", "GIT_CONFIG_GLOBAL"]
_NAMING_A_CONFIG += ["COPILOT_HOME", "QWEN_HOME", "CLINE_DIR", "CLINE_DATA_DIR", "CLINE_MCP_SETTINGS_PATH"]
_PACKAGE = Path(__file__).resolve().parent
_PYTHON = Path(sys.executable).resolve()
_START = "import sys; sys.path.append(sys.argv[1]); from _guard.supervisor import main; main(*sys.argv[2:])"


def guard_needs() -> list[Path]:
    return [_PYTHON, *(Path(sys.base_prefix).resolve() / name for name in {"lib", sys.platlibdir}), _PACKAGE / "_guard"]


def guard_words(granted: Iterable[Path], cache: Path, kotas: list[Path], environ: Mapping[str, str]) -> list[str]:
    """The command that runs the one after it under the guard. `kotas` are KOTA's own files and programs."""
    kernel = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    if kernel < _OLDEST_KERNEL or platform.machine() not in ("x86_64", "aarch64"):
        raise ConfigError("sandbox.write: needs Linux 5.14 or later, on x86-64 or ARM64. Upgrade, or only grant read.")
    roots = [path.resolve() for path in granted]
    pinned, hooks = _pinned(roots, kotas, environ)
    rules = {"granted": list(map(str, roots)), "own": [str(cache.resolve())], "pinned": pinned, "hooks": hooks}
    return [str(_PYTHON), "-I", "-S", "-B", "-c", _START, str(_PACKAGE), json.dumps(rules)]


def unwritable(granted: Iterable[Path], kotas: list[Path], environ: Mapping[str, str]) -> list[str]:
    """For macOS, where no guard runs: paths and globs for the engine to deny. A whole git folder is among them."""

    def in_any_case(name: str) -> str:
        return "".join(f"[{letter}{letter.upper()}]" if letter.isalpha() else letter for letter in name)

    roots = [path.resolve() for path in granted]
    names = map(in_any_case, sorted({*NAMES, ".git", "*.code-workspace"}))
    return [*_pinned(roots, kotas, environ)[0], *(f"{root}/**/{name}" for name in names for root in roots)]


def _pinned(roots: list[Path], kotas: list[Path], environ: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """The paths within `roots` that are protected whatever their name, and the user's settings of git's hooks."""
    home = Path.home()
    settings = {
        home / ".config",
        home / "Library/Application Support",
        Path(environ.get("XDG_CONFIG_HOME") or home / ".config"),
    }
    named = [Path(environ[name]).expanduser().absolute() for name in _NAMING_A_CONFIG if environ.get(name)]
    configs = [Path("/etc/gitconfig"), home / ".gitconfig", *(folder / "git/config" for folder in settings)]
    includes, hooks = git_settings(str(each) for each in (*configs, *named) if os.access(each, os.R_OK))
    paths = [*kotas, _PACKAGE, Path(sys.prefix), *guard_needs(), *named, *includes, *filter(os.path.isabs, hooks)]
    paths += [folder / name for folder in settings for name in _IN_SETTINGS_FOLDER]
    pinned = {each for path in paths for each in with_targets(str(path))}
    # The guard reads the folders above each path, if it can see them. A repository may name hooks beside itself, too.
    repositories = [(root / git).parent for root in roots for git in glob.glob("*/.git", root_dir=root)]
    for folder in {home, *roots, *repositories, *(parent for root in roots for parent in root.parents)}:
        with contextlib.suppress(OSError):
            pinned.update(named_in(str(folder), hooks))
    return sorted(path for path in pinned if any(map(Path(path).is_relative_to, roots))), hooks
