"""Reading a project's files, which are a stranger's until they are trusted."""

import json
import os
import re
from pathlib import Path
from typing import Any

from kota_core import JSON, ConfigError, TextFile, did_you_mean, is_slip

MOST_FILE_BYTES, MOST_LOCK_BYTES = 128 << 10, 16 << 20
MOST_RULES = 200
# The parser's time grows with the square of a dotted key's length.
_MOST_DOTS = 200
_DEEPEST = 32
_KEYS = ("name", "servers", "rules", "presets")
_PRESET_KEYS = ("disabled_servers", "disabled_tools", "disabled_bundles")
NAME = re.compile(r"\w[\w.-]{0,63}", re.ASCII)


def read_text(path: Path, most: int) -> str | None:
    """With plain line ends, so that a checkout on Windows is the same file."""
    if not os.path.lexists(path):
        return None
    if not os.path.isfile(path):  # opening a pipe would never return
        raise ConfigError(f"{path.name}: is not a plain file. Replace it by one.")
    if os.path.getsize(path) > most:
        raise ConfigError(f"{path.name}: is larger than {most >> 10} KiB. Shorten it.")
    # A link may lead into /proc, whose files have no size and can keep a reader waiting.
    text = TextFile(path).read_text() if os.path.getsize(path) else ""
    return text and text.replace("\r\n", "\n")


def parse(text: str) -> JSON:
    """Raises a `ConfigError` that quotes nothing of the text."""
    import tomllib

    for number, line in enumerate(text.split("\n"), 1):
        if line.count(".") > _MOST_DOTS:
            raise ConfigError(f"line {number}: has more than {_MOST_DOTS} dots. Break it into several lines.")
    try:
        document: JSON = _plain(tomllib.loads(text), _DEEPEST)
    except (ValueError, RecursionError) as error:
        raise ConfigError(_fault_in(text, str(error))) from None
    return document


def _fault_in(text: str, message: str) -> str:
    """Only the first words of the parser's message are its own."""
    cause = found[0].strip().lower() if (found := re.match(r"[A-Za-z ]+", message)) else "unreadable"
    cause = cause if cause.count(" ") > 1 or cause.startswith("invalid") else "something is missing or stands twice"
    if not (where := re.search(r"\(at line (\d+), column (\d+)\)$", message)):
        return f"is not valid TOML ({cause}). Correct it."
    letter = text.split("\n")[int(where[1]) - 1][int(where[2]) - 1 :][:1]
    if letter and not (letter.isascii() and letter.isprintable()):
        cause = f"U+{ord(letter):04X} cannot stand here"
    return f"line {where[1]}, column {where[2]}: is not valid TOML ({cause}). Correct it."


def _plain(value: Any, depth: int) -> Any:
    """As JSON can keep it, and give it back the same."""
    if depth < 0:
        raise RecursionError
    if isinstance(value, dict):
        return {key: _plain(each, depth - 1) for key, each in value.items()}
    if isinstance(value, list):
        return [_plain(each, depth - 1) for each in value]
    return value if isinstance(value, str) or (isinstance(value, int | float) and abs(value) < 2**63) else str(value)


def rules_in(document: JSON) -> list[JSON]:
    """Also those under a mistyped heading, which must not open what they were meant to close."""
    found = (value for key, value in document.items() if key.lower() == "rules" or is_slip(key[:20], "rules"))
    tables = (each for rules in found for each in (rules if isinstance(rules, list) else [rules]))
    return [each for each in tables if isinstance(each, dict)][:MOST_RULES]


def check(document: JSON) -> None:
    """All but the servers' entries and the rules, which their plugins check. The error may quote a key."""
    for key in (key for key in document if key not in _KEYS):
        hint = did_you_mean(key.lower().removeprefix("mcp").strip("_"), _KEYS) or f" The keys are: {', '.join(_KEYS)}."
        raise ConfigError(f"{json.dumps(key[:60])}: unknown key.{hint}")
    if not (isinstance(name := document.get("name", "project"), str) and NAME.fullmatch(name)):
        raise ConfigError("name: expected letters, digits, - and _, in quotes.")
    rules = document.get("rules", [])
    if not isinstance(rules, list) or not all(isinstance(each, dict) for each in rules):
        raise ConfigError("rules: expected tables. Begin each rule with [[rules]], in double brackets.")
    if len(rules) > MOST_RULES:
        raise ConfigError(f"rules: there may be {MOST_RULES}. Join some, with globs.")
    for section in ("servers", "presets"):
        tables = document.get(section, {})
        if not isinstance(tables, dict) or not all(isinstance(each, dict) for each in tables.values()):
            raise ConfigError(f"{section}: expected a table for each. Begin it with [{section}.NAME].")
        for name in (name for name in tables if not NAME.fullmatch(name)):
            raise ConfigError(f"{section}.{json.dumps(name[:60])}: cannot be a name. Use letters, digits, - and _.")
    for name, preset in document.get("presets", {}).items():
        for key, items in preset.items():
            if key not in _PRESET_KEYS:
                hint = did_you_mean(key, _PRESET_KEYS) or f" The keys are: {', '.join(_PRESET_KEYS)}."
                raise ConfigError(f"presets.{name}.{json.dumps(key[:60])}: unknown key.{hint}")
            if not isinstance(items, list) or not all(isinstance(each, str) for each in items):
                raise ConfigError(f'presets.{name}.{key}: expected a list of strings. Write it like ["one", "two"].')
