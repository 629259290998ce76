"""What a check reports."""

import re
from collections.abc import Awaitable, Callable, Iterable
from typing import Literal, NamedTuple, TypeAlias

from kota_core import Gateway

Level: TypeAlias = Literal["ok", "note", "warning", "error"]


class Finding(NamedTuple):
    """One line of the doctor's report. An error makes the command fail."""

    level: Level
    subject: str
    message: str
    fix: str = ""


Check: TypeAlias = Callable[[Gateway], Iterable[Finding] | Awaitable[Iterable[Finding]]]
"""Return these from the hook `kota_checks`. Each gets the started gateway; a plain function runs on a thread."""

_ADVICE = re.compile(
    r"(?<=[.?]) (?=(?:Add|Check|Choose|Close|Correct|Did you|Enable|Export|Give|Install|Keep|List|Make|Mark|Mend|Name"
    r"|Put|Remove|Rename|Renew|Run|Save|Set|Uninstall|Upgrade|Use|Write) )"
)


def from_message(level: Level, subject: str, message: str, fix: str) -> Finding:
    """KOTA's own messages end with their fix. `fix` is for one that does not."""
    problem, *advice = _ADVICE.split(message, maxsplit=1)
    return Finding(level, subject, problem, advice[0] if advice else fix)
