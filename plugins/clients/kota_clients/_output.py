"""Printing lines that quote other programs' files."""

from collections.abc import Iterable


def say(*lines: str) -> None:
    for line in lines:
        print("".join(character if character.isprintable() else " " for character in line))


def say_list(heading: str, lines: Iterable[str]) -> None:
    if bullets := [f"  - {line}" for line in dict.fromkeys(lines)]:
        say("", heading, *bullets)
