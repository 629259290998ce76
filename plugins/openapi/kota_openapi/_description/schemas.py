"""A description's schemas as plain JSON Schema that model providers take: no references, and of bounded size."""

import math
import re
import warnings
from collections import deque
from collections.abc import Iterator
from typing import Any

from kota_core import JSON, encode_json
from kota_openapi._description.documents import Documents, listed, table

_BUDGET_BYTES = 20_000
_BYTES_OF_A_STUB = 24
_MOST_DEPTH = 10
_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_BOUNDS = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}

_Waiting = tuple[JSON, Any, tuple[int, ...]]


def shortened(value: Any, most: int) -> str:
    text = value.strip() if isinstance(value, str) else ""
    return text if len(text) <= most else text[: most - 1] + "…"


def types_of(schema: JSON) -> list[str]:
    given = schema.get("type")
    names = ["string" if each == "file" else each for each in (given if isinstance(given, list) else [given])]
    implied = ["object"] if "properties" in schema else ["array"] if "items" in schema else []
    return [each for each in _TYPES if each in names] or implied


def branches_of(schema: JSON) -> list[Any]:
    return listed(schema.get("oneOf")) or listed(schema.get("anyOf"))


class Schemas:
    def __init__(self, documents: Documents) -> None:
        self._documents = documents
        self._flat: dict[int, tuple[JSON, JSON]] = {}

    def flat(self, node: Any) -> JSON:
        """One level of a schema, with its reference followed and its `allOf` merged. Do not change it."""
        if not isinstance(node, dict):
            return {}
        if "$ref" not in node and "allOf" not in node:
            return node
        if id(node) not in self._flat:
            self._flat[id(node)] = node, {}  # ends a circle, and keeps the id in use
            parts = [self._documents.target(node["$ref"])] if isinstance(node.get("$ref"), str) else []
            parts += listed(node.get("allOf"))
            parts += [own] if (own := {key: node[key] for key in node if key not in ("$ref", "allOf")}) else []
            try:
                flat = [self.flat(part) for part in parts]
            finally:
                del self._flat[id(node)]
            self._flat[id(node)] = node, flat[0] if len(flat) == 1 else _merged(flat)
        return self._flat[id(node)][1]

    def writable(self, schema: JSON) -> JSON:
        """The properties that a request may have."""
        properties = table(schema.get("properties"))
        return {name: each for name, each in properties.items() if self.flat(each).get("readOnly") is not True}

    def inlined(self, arguments: JSON) -> JSON:
        """Level by level while the budget lasts. What lies deeper, or within itself, keeps only its type."""
        done: JSON = {name: {} for name in arguments}
        waiting: deque[_Waiting] = deque((done[name], node, ()) for name, node in arguments.items())
        left = _BUDGET_BYTES - sum(len(name) + _BYTES_OF_A_STUB for name in arguments)
        while waiting:
            target, node, above = waiting.popleft()
            schema = self.flat(node)
            target |= _stub(schema)
            details = dict(_details(schema, 200 if above else 500)) if left > 0 else {}
            if (cost := len(encode_json(details))) <= left:
                target |= details
                left -= cost
            identity = id(schema.get("properties") or schema.get("items") or branches_of(schema) or schema)
            if left > 0 and identity not in above and len(above) < _MOST_DEPTH:
                structure, children = self._structure(schema)
                if (cost := len(encode_json(structure)) + _BYTES_OF_A_STUB * len(children)) <= left:
                    target |= structure
                    left -= cost
                    waiting.extend((child, raw, (*above, identity)) for child, raw in children)
        return done

    def _structure(self, schema: JSON) -> tuple[JSON, list[tuple[JSON, Any]]]:
        """The keywords that hold schemas, each still empty, and what to fill those from."""
        structure: JSON = {}
        children: list[tuple[JSON, Any]] = []

        def later(node: Any) -> JSON:
            children.append(({}, node))
            return children[-1][0]

        if properties := self.writable(schema):
            structure["properties"] = {name: later(node) for name, node in properties.items()}
            if required := [name for name in properties if name in listed(schema.get("required"))]:
                structure["required"] = required
        if table(schema.get("additionalProperties")):
            structure["additionalProperties"] = later(schema["additionalProperties"])
        if "array" in types_of(schema):
            in_order = listed(schema.get("prefixItems")) or listed(schema.get("items"))
            structure["items"] = later({"anyOf": in_order} if in_order else schema.get("items"))
        if branches := branches_of(schema):  # never oneOf, since shortened branches may overlap
            structure["anyOf"] = [*map(later, branches), *([{"type": "null"}] if _is_nullable(schema) else [])]
        return structure, children


def _merged(parts: list[JSON]) -> JSON:
    merged: JSON = {}
    for part in parts:
        ours, theirs = table(merged.get("properties")), table(part.get("properties"))
        both = {name: {"allOf": [ours[name], theirs[name]]} for name in ours.keys() & theirs.keys()}
        required = listed(merged.get("required")) + listed(part.get("required"))
        merged |= part | ({"required": required} if required else {})
        if ours:
            merged["properties"] = ours | theirs | both if theirs else ours
    return merged


def _is_nullable(schema: JSON) -> bool:
    return schema.get("nullable") is True or schema.get("x-nullable") is True


def _stub(schema: JSON) -> JSON:
    types = types_of(schema)
    types += ["null"] if types and "null" not in types and _is_nullable(schema) else []
    stub: JSON = {"type": types[0] if len(types) == 1 else types} if types else {}
    return stub | {"items": {}} if "array" in types else stub


def _is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _details(schema: JSON, longest_text: int) -> Iterator[tuple[str, Any]]:
    if text := shortened(schema.get("description"), longest_text):
        yield "description", text
    if choices := [schema["const"]] if "const" in schema else listed(schema.get("enum")):
        if types_of(schema) == ["string"]:  # YAML makes a number of an unquoted 1.0
            choices = [
                each if each is None or isinstance(each, str) else encode_json(each).decode() for each in choices
            ]
        choices = [*choices, None] if _is_nullable(schema) else choices
        if len(encode_json(choices)) < _BUDGET_BYTES // 5:
            yield "enum", list({encode_json(each): each for each in choices}.values())
    if schema.get("default") is not None and len(encode_json(schema["default"])) < 200:
        yield "default", schema["default"]
    if isinstance(schema.get("format"), str):
        yield "format", schema["format"]
    if _is_portable(schema.get("pattern")):
        yield "pattern", schema["pattern"]
    yield from ((key, schema[key]) for key in _COUNTS if type(schema.get(key)) is int and schema[key] >= 0)
    for bound, exclusive in _BOUNDS.items():
        if _is_number(schema.get(bound)):
            yield exclusive if schema.get(exclusive) is True else bound, schema[bound]
        if _is_number(schema.get(exclusive)):
            yield exclusive, schema[exclusive]


def _is_portable(pattern: Any) -> bool:
    """Providers refuse a whole request over a pattern that their own engine cannot read."""
    if not isinstance(pattern, str) or len(pattern) > 200 or re.search(r"\(\?[^:]|\\[1-9AZ]", pattern):
        return False
    with warnings.catch_warnings(action="error"):
        try:
            return bool(re.compile(pattern))
        except (re.error, Warning, OverflowError):
            return False
