"""Showing other programs' text safely, and asking the person at the terminal."""

import re
import sys

# Whole escape sequences first, so that their parameters do not stay behind as litter.
_UNPRINTABLE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
)


def printable(text: str) -> str:
    """`text` without what a terminal would act on. Line feeds and tabs stay."""
    return _UNPRINTABLE.sub("", text)


def ask_yes_or_no(question: str) -> bool:
    """For a command. No answer is a no. Standard output is left to the command's report."""
    print(f"{printable(question)} [y/N]", end=" " if sys.stdin.isatty() else "\n", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
