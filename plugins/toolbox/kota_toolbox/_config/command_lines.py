"""A program's entry as it was plainly meant, where people write it as they would in a shell."""

import os
import re
import shlex
import shutil
from pathlib import PureWindowsPath

from kota_core import JSON

# Their arguments are read on a machine with another home.
_REACH_ELSEWHERE = ("ssh", "wsl", "kubectl")
_NEEDS_A_SHELL = re.compile(r"&&?|\|\|?|;|\d?>.*|<.*")
_HOME = re.compile(r"^(--?[\w-]+=)?~(?=/|\\|$)")


def as_meant(options: JSON, search_path: str | None) -> JSON:
    """`command` and `args`, with a whole line in `command` split into words, and `~` as the home."""
    command, *arguments = _words(options["command"], options.get("cwd", ""), search_path)
    arguments += options.get("args", [])
    if PureWindowsPath(command).stem.lower() not in _REACH_ELSEWHERE:
        arguments = [_HOME.sub(lambda found: (found[1] or "") + os.path.expanduser("~"), each) for each in arguments]
    return {"command": command, "args": arguments} if arguments else {"command": command}


def _words(command: str, cwd: str, search_path: str | None) -> list[str]:
    def exists(program: str) -> bool:
        program = os.path.expanduser(program)
        return bool(shutil.which(os.path.join(cwd, program) if os.path.dirname(program) else program, path=search_path))

    if not re.search(r"[\s\"']", command) or exists(command):
        return [command]
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", "" if os.name == "nt" else "\\"
    try:
        words = list(lexer)
    except ValueError:
        return [command]
    return words if words and exists(words[0]) and not any(map(_NEEDS_A_SHELL.fullmatch, words)) else [command]
