"""A client's config in JSON, TOML or YAML, and edits that leave the rest of it as it was."""

import copy
import os
import tomllib
from collections.abc import Callable, Mapping, MutableMapping
from pathlib import Path
from typing import Any

from kota_clients._yaml import parse_yaml, rewritten_yaml
from kota_core import JSON, ConfigError, JsonFile, TextFile

KeyPath = tuple[str, ...]
Edits = Mapping[KeyPath, Any]
"""The value to put at each path; None removes the key."""


def value_at(document: Any, *path: str) -> Any:
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def table(document: Any, *path: str) -> JSON:
    """The object at a path; empty if anything else is there."""
    return found if isinstance(found := value_at(document, *path), dict) else {}


def items(document: Any, *path: str) -> list[Any]:
    """The list at a path. A lone string counts as a list of one."""
    found = value_at(document, *path)
    return found if isinstance(found, list) else [found] if isinstance(found, str) else []


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, Mapping):
        return {key: map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    return value if isinstance(value, int | float | None) else change(str(value))


def read_document(path: Path) -> JSON:
    return JsonFile(path).read() if _is_json(path) else _parse(path, TextFile(path).read_text() or "")


def _parse(path: Path, text: str) -> JSON:
    return _parse_toml(path, text) if _is_toml(path) else parse_yaml(path, text)


def _parse_toml(path: Path, text: str) -> JSON:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{path}: {error}. Correct the TOML there.") from None


def edit_document(path: Path, edits: Edits | Callable[[JSON], Edits]) -> JSON:
    """Returns what was written. A function gets the file as it is at the moment of the edit, and may refuse."""
    edits_for = edits if callable(edits) else lambda _: edits
    if _is_json(path):
        return JsonFile(path).update(lambda document: apply_edits(path, document, edits_for(document)))
    written = ""

    def rewrite(text: str) -> str:
        nonlocal written
        written = (_edit_toml if _is_toml(path) else _edit_yaml)(path, text, edits_for(_parse(path, text)))
        return written

    TextFile(path).update_text(rewrite)
    return _parse(path, written)


def edit_as_seen(path: Path, edits: Edits, seen: JSON) -> None:
    edit_document(path, unless_edited(path, seen, edits))


def unless_edited(path: Path, seen: JSON, edits: Edits) -> Callable[[JSON], Edits]:
    """For `edit_document`: edits that were planned on `seen` must not replace what has been saved there since."""

    def edits_for(now: JSON) -> Edits:
        for place in edits:
            if value_at(now, *place) != value_at(seen, *place):
                raise ConfigError(
                    f"{path}: {'.'.join(place)}: was edited meanwhile, so the file was not changed. "
                    "Run the command again."
                )
        return edits

    return edits_for


def is_read_only(path: Path) -> bool:
    """As a file is that a tool such as Nix manages."""
    return path.exists() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK))


def _is_json(path: Path) -> bool:
    return path.suffix.lower() not in (".toml", ".yaml", ".yml")


def _is_toml(path: Path) -> bool:
    return path.suffix.lower() == ".toml"


def apply_edits(path: Path, document: MutableMapping[str, Any], edits: Edits) -> None:
    for (*parents, key), value in edits.items():
        holder = document
        for parent in parents:
            if holder.get(parent) is None:
                if value is None:
                    break
                holder[parent] = {}
            if not isinstance(holder := holder[parent], MutableMapping):
                raise ConfigError(f"{path}: {parent}: expected an object. Correct it, or remove it.")
        else:
            _put(holder, key, value)


def _put(holder: MutableMapping[str, Any], key: str, value: Any) -> None:
    """Change no more than differs, so that the comments within an entry stay."""
    present = holder.get(key)
    if value is None:
        holder.pop(key, None)
    elif isinstance(value, dict) and isinstance(present, MutableMapping):
        for inner in dict.fromkeys([*value, *present]):
            if inner in value and value[inner] is None:
                present[inner] = None
            else:
                _put(present, inner, value.get(inner))
    elif isinstance(value, list) and isinstance(present, list) and present and value[: len(present)] == present:
        for item in value[len(present) :]:
            present.append(item)
    elif present != value:
        holder[key] = copy.deepcopy(value)


def _edit_toml(path: Path, text: str, edits: Edits) -> str:
    import tomlkit
    from tomlkit.exceptions import TOMLKitError

    try:
        wanted, document = tomllib.loads(text), tomlkit.parse(text)
        apply_edits(path, wanted, edits)
        apply_edits(path, document, edits)
        edited = tomlkit.dumps(document)
        if _without_empty_tables(tomllib.loads(edited)) == _without_empty_tables(wanted):
            return edited.replace("\r\n", "\n").replace("\n", "\r\n") if "\r\n" in text else edited
    except (TOMLKitError, ValueError):
        pass
    raise _harmful(path)


def _edit_yaml(path: Path, text: str, edits: Edits) -> str:
    apply_edits(path, wanted := parse_yaml(path, text), edits)
    edited = rewritten_yaml(text, lambda document: apply_edits(path, document, edits))
    if parse_yaml(path, edited) != wanted:  # as where an alias shares what is changed
        raise _harmful(path)
    return edited


def _harmful(path: Path) -> ConfigError:
    return ConfigError(f"{path}: could not be changed without harm. Make the change by hand; --dry-run shows it.")


def _without_empty_tables(document: JSON) -> JSON:
    return {key: value for key, value in document.items() if value != {}}
