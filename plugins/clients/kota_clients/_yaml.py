"""YAML, as Goose keeps its config in."""

import io
import json
import re
from collections.abc import Callable, MutableMapping
from pathlib import Path
from typing import Any

from kota_core import JSON, ConfigError

_MOST_VALUES = 1_000_000


def parse_yaml(path: Path, text: str) -> JSON:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        document = YAML(typ="safe", pure=True).load(text)
        # Aliases can make a few lines stand for gigabytes, and an edit must not reach two places through one.
        pieces = json.JSONEncoder(default=str).iterencode({} if document is None else document)
        document = json.loads("".join(piece for piece, _ in zip(pieces, range(_MOST_VALUES), strict=False)))
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)  # its own message quotes the line, which may have a key
        raise ConfigError(
            f"{path}: {f'line {mark.line + 1}: ' if mark else ''}is not valid YAML. Correct it."
        ) from None
    if not isinstance(document, dict):
        raise ConfigError(f"{path}: expected a mapping of keys to values. Correct it.")
    return document


def rewritten_yaml(text: str, change: Callable[[MutableMapping[str, Any]], None]) -> str:
    """Comments, quotes and indents stay."""
    from ruamel.yaml import YAML

    yaml, output, plain = YAML(), io.StringIO(), text.replace("\r\n", "\n")
    yaml.preserve_quotes, yaml.width = True, 100_000
    step, dash = (
        re.search(rf"^( *)[^\s#-].*:\n\1( {pattern})", plain, re.M) for pattern in ("+(?=[^\\s#-])", "*(?=- )")
    )
    offset = len(dash[2]) if dash else 0
    yaml.indent(mapping=len(step[2]) if step else 2, sequence=offset + 2, offset=offset)
    loaded = yaml.load(plain)
    change(document := {} if loaded is None else loaded)
    output.write(plain if loaded is None and plain.endswith("\n") else "")
    yaml.dump(document, output)
    return output.getvalue().replace("\n", "\r\n") if "\r\n" in text else output.getvalue()
