"""Finding the sandbox runtime, and what it needs."""

import os
import shutil
import sys
from pathlib import Path

from attrs import frozen

from kota_core import ConfigError, JsonFile

_PACKAGE = "@anthropic-ai/sandbox-runtime"
_OLDEST = {"linux": (0, 0, 78), "darwin": (0, 0, 84)}
_SEATBELT = "/usr/bin/sandbox-exec"
_PROGRAMS = {"bwrap": "bubblewrap", "socat": "socat", "rg": "ripgrep", "bash": "bash", "node": "nodejs"}
_OR_ELSE = 'To run the server unconfined, give it "sandbox": false.'


@frozen
class Engine:
    package: Path
    programs: dict[str, str]


def is_macos() -> bool:
    return sys.platform == "darwin"


def find_engine(name: str, search_path: str) -> Engine:
    """Raises a `ConfigError` that begins with the key."""
    if (oldest := _OLDEST.get(sys.platform)) is None:
        raise ConfigError(f"sandbox: works only on Linux and macOS. Use a container or WSL 2. {_OR_ELSE}")
    # A relative folder would let a project supply the engine that is to confine it.
    search_path = os.pathsep.join(filter(os.path.isabs, search_path.split(os.pathsep)))
    install = f"Run `npm install -g {_PACKAGE}`, or name its srt as engine under [sandbox] in kota.toml."
    if not (program := shutil.which(os.path.expanduser(name), path=search_path)):
        raise ConfigError(f"sandbox: its engine, {name}, was not found. {install}")
    package = Path(program).resolve().parent.parent
    about = JsonFile(package / "package.json").read()
    version = tuple(int(part) for part in str(about.get("version")).split(".") if part.isdecimal())
    if about.get("name") != _PACKAGE or version < oldest:
        raise ConfigError(f"sandbox: {program} is not {_PACKAGE} {'.'.join(map(str, oldest))} or later. {install}")
    needed = ("bash", "node", _SEATBELT) if is_macos() else _PROGRAMS
    programs = {each: shutil.which(each, path=search_path) or "" for each in needed}
    if missing := [_PROGRAMS.get(each, each) for each, path in programs.items() if not path]:
        raise ConfigError(f"sandbox: its engine needs {', '.join(missing)}. Install that with your package manager.")
    return Engine(package, programs)
