"""A tool's schemas as one line, like `(path: str, head?: int = 10) -> {text: str}`."""

import json
import re
from typing import Any

from kota_core import JSON

_NAMES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_MOST_NODES, _MOST_HOPS = 400, 6


class _Writer:
    """Levels below `depth`, and nodes past a budget, are written as their bare type."""

    def __init__(self, root: Any, depth: int) -> None:
        self._root = root
        self._depth = depth
        self._nodes = 0

    def fields(self, schema: Any, level: int = 0) -> str:
        properties, required = self._members(schema, 0)
        written = []
        for name, field in properties.items():
            default = self._resolved(field).get("default")
            shown = name if re.fullmatch(r"[\w$-]+", name) else _literal(name)
            written.append(f"{shown}{'?' * (name not in required)}: {self.type(field, level + 1)}")
            written[-1] += "" if default is None else f" = {_literal(default)}"
        return ", ".join(written)

    def type(self, schema: Any, level: int = 0, hops: int = 0) -> str:
        """`hops` counts the unions and lists on the way here, which may refer to themselves."""
        if hops > _MOST_HOPS:
            return "any"
        schema, self._nodes = self._resolved(schema), self._nodes + 1
        if "const" in schema or isinstance(schema.get("enum"), list):
            return "|".join(map(_literal, [schema["const"]] if "const" in schema else schema["enum"]))
        is_deep = level > self._depth or self._nodes > _MOST_NODES
        options = _listed(schema.get("anyOf") or schema.get("oneOf"))
        if len(parts := _listed(schema.get("allOf"))) == 1 and "properties" not in schema:
            options = parts
        if options and "properties" not in schema and self._nodes <= _MOST_NODES:
            return "|".join(dict.fromkeys(self.type(option, level, hops + 1) for option in options))
        kinds = _listed(schema.get("type")) or ["object" if parts or "properties" in schema else "any"]
        return "|".join(self._of_kind(str(kind), schema, level, hops, is_deep) for kind in kinds)

    def _of_kind(self, kind: str, schema: JSON, level: int, hops: int, is_deep: bool) -> str:
        if kind == "array":
            item = "any" if self._nodes > _MOST_NODES else self.type(schema.get("items"), level, hops + 1)
            return "list" if item == "any" else f"[{item}]"
        if kind == "object":
            return f"{{{fields}}}" if not is_deep and (fields := self.fields(schema, level)) else "dict"
        return f"str({schema['format']})" if kind == "string" and "format" in schema else _NAMES.get(kind, kind)

    def _members(self, schema: Any, level: int) -> tuple[JSON, set[str]]:
        schema = self._resolved(schema)
        properties = dict(own) if isinstance(own := schema.get("properties"), dict) else {}
        required = set(map(str, _listed(schema.get("required"))))
        for key in ("allOf", "anyOf", "oneOf") if level < 2 else ():
            for part in _listed(schema.get(key))[:20]:
                more, needed = self._members(part, level + 1)
                properties, required = more | properties, required | needed if key == "allOf" else required
        return properties, required

    def _resolved(self, schema: Any) -> JSON:
        if not isinstance(schema, dict):
            return {}
        target, reference = self._root, schema.get("$ref")
        if not isinstance(reference, str) or not reference.startswith("#"):
            return schema
        for step in reference.split("/")[1:]:
            target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
        return {**target, **schema} if isinstance(target, dict) else schema


def signature(definition: JSON, *, whole: bool) -> str:
    """`?` marks what may be left out. Unless it is `whole`, deeply nested objects are written as `dict`."""
    given, result = definition.get("inputSchema"), definition.get("outputSchema")
    line = f"({_Writer(given, 5 if whole else 2).fields(given)})"
    shape = _Writer(result, 4 if whole else 1).type(result) if result else "dict"
    return line if shape in ("dict", "any") else f"{line} -> {shape}"


def _literal(value: Any) -> str:
    # Single quotes, since a result is JSON, in which each double one costs an escape.
    return repr(value) if isinstance(value, str | bool | None) else json.dumps(value, separators=(",", ":"))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
