"""Which part of the file system a confined program sees."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from kota_core import JSON, ConfigError
from kota_sandbox._engine import is_macos
from kota_sandbox._needs import is_program, links_to

_SYSTEM = re.compile(r"usr|s?bin|lib\w*|etc|opt|nix|gnu|snap|proc|sys|dev")
_SYSTEM_OF_MACOS = re.compile(r"usr|s?bin|opt|nix|dev|System|Library|Applications")
# The users' volume is mounted within the system, and parts of the system lie beside everyone's temporary files.
_HIDDEN_ON_MACOS = [Path("/System/Volumes/Data"), Path("/Library/Keychains")]
_SHOWN_ON_MACOS = [Path("/private", name) for name in ("etc", "var/select", "var/db/timezone", "var/db/dyld")]


def view(private: Iterable[Path], read: Iterable[Path], write: Iterable[Path]) -> JSON:
    """All but the system is hidden, and then what is named is shown. A `private` path must be named itself."""
    system = _SYSTEM_OF_MACOS if is_macos() else _SYSTEM
    if is_macos():
        private, read = [*private, *_HIDDEN_ON_MACOS], [*read, *_SHOWN_ON_MACOS]
    named_read, named_write = ([path for path in paths if os.path.exists(path)] for paths in (read, write))
    readable, writable = _real(named_read), _real(named_write)
    shown = [*readable, *writable]
    tops = [path for path in Path("/").iterdir() if not system.fullmatch(path.name) and not path.is_symlink()]
    hidden = [path for path in tops if not _is_within(path, shown)]
    for path in _real(filter(os.path.exists, private)):
        # Hiding it within a hidden folder would only show that it exists.
        if path not in shown and path != Path("/") and not _is_hidden(path, hidden, shown):
            hidden.append(path)
    for path in (*hidden, *shown):
        if re.search(r"[*?\[\]]", str(path)):
            raise ConfigError(f"sandbox: its engine would take {path} for a pattern. Use a path without * ? [ ].")
    for path in (*named_read, *named_write):
        is_harmless = path not in named_write and (is_program(path) or not _is_within(path.resolve(), hidden))
        if not is_harmless and path.resolve() not in (*named_read, *named_write):
            _refuse_planted_link(path, writable)
    links = dict(link for path in (*named_read, *named_write) for link in links_to(path))
    return {
        "hidden": list(map(str, hidden)),
        "read": [str(path) for path in readable if _is_hidden(path, hidden, [each for each in shown if each != path])],
        "write": list(map(str, writable)),
        "links": {str(link): target for link, target in links.items() if _is_hidden(link, hidden, shown)},
    }


def _refuse_planted_link(path: Path, writable: list[Path]) -> None:
    """In an earlier run, the server may have put a link where it can write, to be shown what that leads to."""
    for link, _ in links_to(path):
        if (holders := [each for each in writable if link.is_relative_to(each)]) and not _is_within(
            path.resolve(), holders
        ):
            raise ConfigError(
                f"sandbox: {link} leads out of a folder that the server can write to. "
                f"Remove the link, or if you made it, name {path.resolve()} too."
            )


def _real(paths: Iterable[Path]) -> list[Path]:
    """Those above come first."""
    return sorted({path.resolve() for path in paths})


def _is_within(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _is_hidden(path: Path, hidden: list[Path], shown: list[Path]) -> bool:
    """The nearest rule above it decides."""
    return next((each in hidden for each in (path, *path.parents) if each in hidden or each in shown), False)
