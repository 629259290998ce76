"""Talking to the user, in lines that may quote other programs' files."""

import sys
from collections.abc import Iterable


def say(*lines: str) -> None:
    for line in lines:
        print("".join(character if character.isprintable() else " " for character in line))


def say_list(heading: str, lines: Iterable[str]) -> None:
    if bullets := [f"  - {line}" for line in dict.fromkeys(lines)]:
        say("", heading, *bullets)


def ask(question: str) -> str:
    """The user's answer; empty if there is nobody to give one. Standard output is kept for the report."""
    print(f"{question} ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not sys.stdin.isatty():
        print(file=sys.stderr)
    return answer.strip()


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
