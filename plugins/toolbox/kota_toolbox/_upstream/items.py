"""Which items of a server's lists are fit to pass on. Clients refuse a whole list over one field of the wrong type."""

from typing import Any

from kota_core import JSON

# A type, a tuple of allowed values, a list of one shape, or the shapes of an object's known fields.
_SCHEMA: JSON = {"properties": dict, "required": [str], "$schema": str}
_SHAPE: JSON = {
    **dict.fromkeys(("name", "title", "description", "mimeType"), str),
    "inputSchema": {**_SCHEMA, "type": ("object",)},
    "outputSchema": _SCHEMA,
    "annotations": {
        **dict.fromkeys(("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"), bool),
        "title": str,
        "priority": int | float,
        "audience": [("user", "assistant")],
        "lastModified": str,
    },
    "execution": {"taskSupport": ("forbidden", "optional", "required")},
    "icons": [{"src": str, "mimeType": str, "sizes": [str], "theme": ("light", "dark")}],
    "arguments": [{"name": str, "title": str, "description": str, "required": bool}],
    "size": int | float,
    "_meta": dict,
}
_MAPS_OF_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_LISTS_OF_SCHEMAS = ("anyOf", "oneOf", "allOf", "prefixItems")
_NESTING = frozenset((*_MAPS_OF_SCHEMAS, *_LISTS_OF_SCHEMAS, "items", "additionalProperties"))
_MUST_HAVE = {"icons": "src", "arguments": "name"}


def well_formed(item: Any, naming: str, *, is_tool: bool) -> JSON | None:
    """The item, without nulls in known fields and with what clients require filled in; None if it is beyond that."""
    if not isinstance(item, dict) or not isinstance(item.get(naming), str) or not item[naming]:
        return None
    if not _fits(item, _SHAPE) or any(
        key not in each for field, key in _MUST_HAVE.items() for each in item.get(field, ())
    ):
        return None
    if not is_tool:
        return item if "name" in item else {**item, "name": item[naming]}
    for key in ("inputSchema", "outputSchema"):
        _mend_empty_objects(item.get(key))
    schema = item.get("inputSchema", {})
    return item if "type" in schema else {**item, "inputSchema": {"type": "object", **schema}}


def _empty(shape: Any, value: Any) -> Any:
    """PHP writes an empty object as `[]`, and Lua an empty list as `{}`."""
    return {} if shape is dict or isinstance(shape, dict) else [] if isinstance(shape, list) else value


def _mend_empty_objects(root: Any) -> None:
    """The same inside a schema, wherever only an object can stand."""
    waiting = [root]
    while waiting:
        if not isinstance(schema := waiting.pop(), dict) or _NESTING.isdisjoint(schema):
            continue
        for key in (*_MAPS_OF_SCHEMAS, "items", "additionalProperties"):
            if schema.get(key) == []:
                schema[key] = {}
        for named in (schema[key] for key in _MAPS_OF_SCHEMAS if isinstance(schema.get(key), dict)):
            named |= {name: {} for name, each in named.items() if each == []}
            waiting += named.values()
        waiting += (each for key in _LISTS_OF_SCHEMAS if isinstance(schema.get(key), list) for each in schema[key])
        waiting += (schema[key] for key in ("items", "additionalProperties") if key in schema)


def _fits(value: Any, shape: Any) -> bool:
    if isinstance(shape, dict):
        if not isinstance(value, dict):
            return False
        for key in [key for key in value if key in shape and value[key] is None]:
            del value[key]
        for key in [key for key in value if key in shape and value[key] in ([], {})]:
            value[key] = _empty(shape[key], value[key])
        return all(_fits(item, shape[key]) for key, item in value.items() if key in shape)
    if isinstance(shape, list):
        return isinstance(value, list) and all(_fits(item, shape[0]) for item in value)
    return value in shape if isinstance(shape, tuple) else isinstance(value, shape)
