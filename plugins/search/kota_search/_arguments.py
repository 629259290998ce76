"""Telling a model what is wrong with a tool's arguments."""

import asyncio
from typing import Any

from kota_core import JSON, Entry, encode_json

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}


def plain_mistakes(tool: Entry, arguments: JSON) -> list[str]:
    """Missing and mistyped arguments. Anything subtler is for the tool to judge, as its schema may be wrong."""
    schema = tool.definition.get("inputSchema") or {}
    properties, required = schema.get("properties"), schema.get("required")
    fields = properties if isinstance(properties, dict) else {}
    fields = {name: field for name, field in fields.items() if isinstance(field, dict)}
    mistakes = [
        f"{name} is missing"
        for name in (required if isinstance(required, list) else ())
        if isinstance(name, str) and name not in arguments and "default" not in fields.get(name, ())
    ]
    for name, value in arguments.items():
        declared = fields.get(name, {}).get("type")
        kinds = [str(kind) for kind in (declared if isinstance(declared, list) else [declared])]
        if value is not None and kinds and not any(_is_a(value, kind) for kind in kinds):
            mistakes.append(f"{name} must be of type {' or '.join(kinds)}")
    return mistakes


def schema_reminder(tool: Entry) -> str:
    return f"The inputSchema of {tool.name}: {encode_json(tool.definition.get('inputSchema', {})).decode()}"


async def advice_after_failure(tool: Entry, arguments: JSON) -> str:
    """What is plainly wrong, and the schema. Empty if the arguments cannot be why the call failed."""

    def may_be_at_fault() -> bool:
        from kota_search._conformance import may_be_at_fault

        return may_be_at_fault(tool, arguments)

    if mistakes := plain_mistakes(tool, arguments):
        return f"{'; '.join(mistakes)}. {schema_reminder(tool)}"
    return schema_reminder(tool) if await asyncio.to_thread(may_be_at_fault) else ""


def _is_a(value: Any, kind: str) -> bool:
    if kind == "integer" and type(value) is float:
        return value.is_integer()
    return kind not in _TYPES or type(value) in _TYPES[kind]
