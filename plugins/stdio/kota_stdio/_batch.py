"""Running a batch file such as `npx.cmd` with arguments that stay text.

Windows runs it through cmd.exe, to which `&`, `|`, `<`, `>`, `^` and `%` mean something. Quotes disarm all but `%`. For
that one, the whole line goes in a variable, because cmd.exe does not expand what a variable has given it.
"""

import ntpath
import re
from collections.abc import Mapping, Sequence

from kota_core import ConfigError

_VARIABLE = "KOTA_COMMAND_LINE"
_LONGEST_LINE = 8000
_PLAIN = re.compile(r"[\w@+./:\\-]+", re.ASCII)


def through_cmd(command: Sequence[str], environment: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """The command and the environment that run this batch file with exactly these arguments."""
    for index, argument in enumerate(command[1:]):
        if re.search(r"[\r\n]", argument):
            raise ConfigError(f"args[{index}]: a batch file cannot be given a line break. Pass the value in env.")
    if len(line := " ".join(map(_quoted, command))) > _LONGEST_LINE:
        raise ConfigError(f"args: a batch file takes {_LONGEST_LINE:,} characters at most. Pass long values in env.")
    system = next((value for name, value in environment.items() if name.upper() == "SYSTEMROOT"), r"C:\Windows")
    shell = [ntpath.join(system, "System32", "cmd.exe"), "/d", "/v:off", "/c", f"%{_VARIABLE}%"]
    return shell, {**environment, _VARIABLE: line}


def _quoted(word: str) -> str:
    if _PLAIN.fullmatch(word):
        return word
    # A quote is doubled and not escaped, so that cmd.exe, which knows no escape, never finds itself outside quotes.
    return '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""') + '"'
