"""Entries that were typed as if a shell would read them."""

import os
import re
import shlex
import shutil
from collections.abc import Callable
from pathlib import Path

from kota_clients._documents import table
from kota_core import JSON, ConfigError

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.S)
_HOME = re.compile(r"^(--?[\w-]+=)?~(?=/|$)")
# Their arguments are read on another system, which has a home of its own.
_RUN_ELSEWHERE = ("ssh", "wsl", "kubectl")


def split_command_line(server: JSON, note: Callable[[str], None]) -> None:
    """Turn a whole command line in `command` into a program and its arguments."""
    line = server.get("command", "")
    if len(line.split()) < 2 or shutil.which(line) or os.path.exists(os.path.expanduser(line)):
        return
    first = line.split()[0]
    if (
        re.search(r"[/\\]", first)
        and not re.match(r"[\"']|\w+=", first)
        and not shutil.which(os.path.expanduser(first))
    ):
        return  # a path with a space in it
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    lexer.escape = "" if os.name == "nt" else lexer.escape
    try:
        words = list(lexer)
    except ValueError:
        raise ConfigError(
            "its command has an unclosed quote; give the program as command, and the rest as args"
        ) from None
    if any(word and not word.strip(lexer.punctuation_chars) for word in words):
        raise ConfigError('its command needs a shell; write "command": "sh", with "args": ["-c", LINE]')
    while len(words) > 1 and (assignment := _ASSIGNMENT.fullmatch(words[0])):
        server["env"] = table(server, "env") | {assignment[1]: assignment[2]}
        del words[0]
    server["command"] = words[0]
    if arguments := [*words[1:], *server.get("args", ())]:
        server["args"] = arguments
    note("its command was a whole command line, and is split into command and args")


def expand_home(server: JSON, note: Callable[[str], None]) -> None:
    """Fill in the `~` that begins the program or an argument."""

    def expand(word: object) -> object:
        return _HOME.sub(lambda found: f"{found[1] or ''}{Path.home()}", word) if isinstance(word, str) else word

    if "command" not in server:
        return
    server["command"] = expand(server["command"])
    arguments = server.get("args", [])
    if Path(server["command"]).stem not in _RUN_ELSEWHERE and (expanded := list(map(expand, arguments))) != arguments:
        server["args"] = expanded
        note("~ in its args is written out as your home folder")
