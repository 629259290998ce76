"""Printing the findings."""

import os
import sys

from kota_core import print_json
from kota_doctor._findings import Finding

_COLOURS = {"ok": 32, "note": 36, "warning": 33, "error": 31}


def report(findings: list[Finding], *, as_json: bool) -> int:
    """Print them, the gravest last, and return the exit code."""
    errors, warnings = (sum(each.level == level for each in findings) for level in ("error", "warning"))
    if as_json:
        print_json({"ok": not errors, "findings": [each._asdict() for each in findings]})
        return int(bool(errors))
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    width, ranks = min(max(len(each.subject) for each in findings), 28), {level: n for n, level in enumerate(_COLOURS)}
    for each in sorted(findings, key=lambda each: ranks.get(each.level, 0)):
        level = f"\x1b[{_COLOURS.get(each.level, 0)}m{each.level:<7}\x1b[0m" if coloured else f"{each.level:<7}"
        print(f"{level}  {_plain(each.subject):<{width}}  {_plain(each.message)}")
        if each.fix:
            print(f"{'':<{width + 9}}  Fix: {_plain(each.fix)}")
    print(f"\n{errors} error{'s' * (errors != 1)}, {warnings} warning{'s' * (warnings != 1)}.")
    return int(bool(errors))


def _plain(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
