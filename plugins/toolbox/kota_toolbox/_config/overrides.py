"""`toolOverrides`: another name, description or hints for a server's tool, and arguments that are fixed."""

import re
from collections.abc import Container, Iterator, Mapping
from typing import Any

from kota_core import JSON, ConfigError, did_you_mean

OVERRIDE_KEYS: dict[str, JSON] = {
    "name": {"type": "string", "description": "In place of its own name. The server's prefix still goes before it."},
    "description": {"type": "string", "description": "In place of its own."},
    "annotations": {"type": "object", "description": "Hints, such as readOnlyHint, to lay over its own."},
    "arguments": {"type": "object", "description": "Fixed values, which the model neither sees nor changes."},
}
_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")


def check_overrides(overrides: JSON, path: str) -> None:
    """An unknown key is an error, since ignoring a misspelled `arguments` would leave them to the model."""
    names = [each.get("name") for each in overrides.values() if isinstance(each, dict)]
    for tool, override in overrides.items():
        if not isinstance(override, dict):
            raise ConfigError(f'{path}.{tool}: expected an object, like {{"description": "…"}}.')
        for key, value in override.items():
            if key not in OVERRIDE_KEYS:
                hint = did_you_mean(key, OVERRIDE_KEYS) or f" Use {', '.join(OVERRIDE_KEYS)}."
                raise ConfigError(f"{path}.{tool}.{key}: unknown key.{hint}")
            is_text = OVERRIDE_KEYS[key]["type"] == "string"
            if not isinstance(value, str if is_text else dict):
                raise ConfigError(f"{path}.{tool}.{key}: expected {'a string' if is_text else 'an object'}.")
        if "name" in override and (not _NAME.fullmatch(override["name"]) or names.count(override["name"]) > 1):
            raise ConfigError(f"{path}.{tool}.name: give a name of its own, in up to 64 letters, digits, _, . and -.")


def overridden(tool: JSON, override: JSON, taken: Container[str]) -> JSON:
    """`taken` has the names of the server's own tools."""
    changed = {**tool, **{key: override[key] for key in ("description",) if key in override}}
    if override.get("name", tool["name"]) not in taken:
        changed["name"] = override["name"]
    if "annotations" in override:
        changed["annotations"] = {**tool.get("annotations", {}), **override["annotations"]}
    if fixed := override.get("arguments"):
        changed["inputSchema"] = _without(tool["inputSchema"], fixed)
    return changed


def _without(schema: Any, names: Container[str]) -> Any:
    if not isinstance(schema, dict):
        return schema
    schema = dict(schema)
    if isinstance(schema.get("properties"), dict):
        schema["properties"] = {name: each for name, each in schema["properties"].items() if name not in names}
    if isinstance(schema.get("required"), list):
        schema["required"] = [name for name in schema["required"] if str(name) not in names]
    unions = (key for key in ("anyOf", "oneOf", "allOf") if isinstance(schema.get(key), list))
    return schema | {key: [_without(each, names) for each in schema[key]] for key in unions}


def loosely(name: str) -> str:
    return re.sub(r"[_-]", "", name).casefold()


def with_fixed(arguments: JSON, fixed: JSON) -> JSON:
    """Some servers read keys in any letter case, or with and without underscores, so those spellings go too."""
    reserved = set(map(loosely, fixed))
    return {name: value for name, value in arguments.items() if loosely(name) not in reserved} | fixed


def unused(overrides: Mapping[str, JSON], tools: list[JSON]) -> Iterator[str]:
    """What the overrides ask for in vain. Each follows the server's name."""
    schemas = {tool["name"]: tool["inputSchema"] for tool in tools}
    for own, override in overrides.items():
        if own not in schemas:
            yield f"has no tool {own}, which toolOverrides names.{did_you_mean(own, schemas) or ' Remove that.'}"
            continue
        if override.get("name", own) != own and override["name"] in schemas:
            yield f"has a tool {override['name']} already, so {own} keeps its name. Choose another in toolOverrides."
        known = schemas[own].get("properties") or {}
        for name in override.get("arguments", {}).keys() - known.keys():
            if hint := did_you_mean(name, known):
                yield f"has no argument {name} in {own}, which toolOverrides fixes.{hint}"
