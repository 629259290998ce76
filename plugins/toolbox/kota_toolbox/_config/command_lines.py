"""A program's entry as it was plainly meant, where people write it as they would in a shell."""

import os
import re
import shlex
import shutil
from contextlib import suppress
from pathlib import PureWindowsPath

from kota_core import JSON, ConfigError

# Their arguments are read on a machine with another home.
_REACH_ELSEWHERE = ("ssh", "wsl", "kubectl")
_QUOTED = re.compile(r""""(?:\\"|[^"])*"|'[^']*'""")
# Inside a word a single sign is most likely text, as in `?a=1&b=2` or `name>=2`.
_NEEDS_A_SHELL = re.compile(r"^\(|&&|\|\||[\s=]\$\(|;\s|[&|](\s|$)|(^|\s)(\d?>|[<|;&])")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.S)
_HOME = re.compile(r"^(--?[\w-]+=)?~(?=/|\\|$)")


def as_meant(entry: JSON, search_path: str | None) -> JSON:
    with suppress(ConfigError):  # it fails when it is started, and the rest of the config still works
        entry = split_command_line(entry, search_path)
    return expand_home(entry)


def split_command_line(entry: JSON, search_path: str | None = None) -> JSON:
    """The entry, with a whole line in `command` split into `env`, `command` and `args`.

    Raises `ConfigError` for a line that only a shell can run.
    """

    def exists(program: str) -> bool:
        program = os.path.expanduser(program)
        if not os.path.dirname(program):
            return bool(shutil.which(program, path=search_path))
        return os.path.isfile(path := os.path.join(entry.get("cwd", ""), program)) or bool(shutil.which(path))

    line = entry.get("command", "")
    if not line.strip() or not re.search(r"[\s\"']", line) or exists(line):
        return entry
    first = line.split()[0]
    if re.search(r"[/\\]", first) and not re.search(r"[\"']|^\w+=", first) and not exists(first):
        return entry  # a path with a space in it
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", "" if os.name == "nt" else "\\"
    try:
        words = list(lexer)
    except ValueError:
        raise ConfigError(
            "its command has an unclosed quote; give the program as command, and the rest as args"
        ) from None
    if _NEEDS_A_SHELL.search(_QUOTED.sub("_", line)):
        raise ConfigError('its command needs a shell; write "command": "sh", with "args": ["-c", LINE]')
    entry = dict(entry)
    while len(words) > 1 and (assignment := _ASSIGNMENT.fullmatch(words[0])):
        entry["env"] = entry.get("env", {}) | {assignment[1]: assignment[2]}
        del words[0]
    arguments = [*words[1:], *entry.get("args", ())]
    return entry | {"command": words[0]} | ({"args": arguments} if arguments else {})


def expand_home(entry: JSON) -> JSON:
    """The entry, with the home folder for a `~` that begins an argument."""

    def expand(word: object) -> object:
        home = os.path.expanduser("~")
        return _HOME.sub(lambda found: (found[1] or "") + home, word) if isinstance(word, str) else word

    if "args" not in entry or PureWindowsPath(entry.get("command", "")).stem.lower() in _REACH_ELSEWHERE:
        return entry
    return entry | {"args": list(map(expand, entry["args"]))}
