"""What a program must read to start: itself, its interpreter, their installations, and its script."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

_SCRIPTS = (".py", ".pyz", ".js", ".mjs", ".cjs", ".ts", ".mts", ".jar", ".rb", ".php", ".sh")
_MOST_HOPS = 8


def needed_to_start(program: Path, arguments: list[str], search_path: str, cwd: Path) -> Iterator[Path]:
    yield from _program(program, search_path, _MOST_HOPS)
    # Only the first: a later one may be data that the user has not meant to show.
    for word in [word for word in arguments if word.endswith(_SCRIPTS) and os.path.isfile(cwd / word)][:1]:
        script = Path(os.path.abspath(cwd / word))
        yield script
        yield from _modules_of(script.resolve())


def is_program(path: Path) -> bool:
    """Whether it is a program or an installation, and so none of the user's data."""
    return (path.is_file() and os.access(path, os.X_OK)) or _is_installation(path / "bin")


def links_to(path: Path) -> Iterator[tuple[Path, str]]:
    """Each symbolic link on the way to `path`, at its real place, with its target."""
    place, rest, hops = Path("/"), list(path.parts[1:]), 0
    while rest and hops < 5 * _MOST_HOPS:
        step = Path(os.path.normpath(place / rest.pop(0)))
        if os.path.islink(step):
            yield step, (target := os.readlink(step))
            place, rest, hops = Path("/"), [*(place / target).parts[1:], *rest], hops + 1
        else:
            place = step


def _program(program: Path, search_path: str, hops: int) -> Iterator[Path]:
    yield program
    real = program.resolve()
    for folder in dict.fromkeys([program.parent, real.parent]):
        if _is_installation(folder):
            yield folder.parent
    if "node_modules" in real.parts:
        yield from _modules_of(real)
    if real.name == "uvx":
        yield real.with_name("uv")
    if hops and (name := _interpreter(real)) and (interpreter := shutil.which(name, path=search_path)):
        yield from _program(Path(os.path.abspath(interpreter)), search_path, hops - 1)


def _is_installation(folder: Path) -> bool:
    """Whether the folder above holds a language and no more. `~/.local` has a `bin` too, beside private data."""
    if folder.name == "shims":
        return any(os.path.isdir(folder.parent / name) for name in ("versions", "installs"))
    marks = ("pyvenv.cfg", "lib/python*/os.py", "include/node", "lib/jvm.cfg")
    is_shared = folder.parent in (Path.home(), Path.home() / ".local")
    return folder.name == "bin" and not is_shared and any(any(folder.parent.glob(mark)) for mark in marks)


def _modules_of(script: Path) -> Iterator[Path]:
    if script.suffix != ".py":
        yield from (folder / name for folder in script.parents for name in ("node_modules", "package.json"))


def _interpreter(program: Path) -> str | None:
    try:
        with program.open("rb") as file:
            start = os.fsdecode(file.read(1024))
    except OSError:
        return None
    # Installers of Python packages write the first form where the path is long or has spaces.
    found = re.match(r"#!/bin/sh\n\'\'\'exec' [\"']?(/[^\"'\n]+?)[\"']? \"", start)
    found = found or re.match(r"#! *(?:\S*/env +(?:-S +)?)?(\S+)", start)
    return found[1] if found else None
