"""What is wrong with a plugin, from the facts that the probe found."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for

from kota_core import JSON

SLOW_SECONDS = 0.1
_HEAVY = {
    "aiohttp",
    "boto3",
    "httpx",
    "httpx2",
    "numpy",
    "pandas",
    "pydantic",
    "requests",
    "sqlalchemy",
    "torch",
}
_NAME = re.compile(r"[A-Za-z0-9_-]+")
# Clients allow 64 characters, and put a prefix of their own in front.
_LONGEST_NAME = 52


class Problem(NamedTuple):
    level: str
    where: str
    problem: str


def problems_of(key: str, facts: JSON) -> Iterator[Problem]:
    if not facts["description"]:
        yield Problem("error", key, "The package has no description. Add one to [project] in pyproject.toml.")
    if "mcp" in facts["modules"]:  # as a plugin must, whose module makes an `MCPServer`
        cost = f"It imports the MCP SDK, and takes {facts['seconds'] * 1000:.0f} ms at every launch."
        yield Problem("warning", key, f"{cost} Typed functions, added with add_tool, would cost nothing.")
    elif facts["seconds"] > SLOW_SECONDS:
        slow = f"Its import is slow: {facts['seconds'] * 1000:.0f} ms at every launch."
        yield Problem("error", key, f"{slow} Import libraries, and open things, on first use.")
    if "mcp" not in facts["modules"] and (heavy := ", ".join(sorted(_HEAVY.intersection(facts["modules"])))):
        yield Problem("warning", key, f"It imports {heavy} at launch. Import that inside the function that uses it.")
    if facts["printed"]:
        yield Problem("warning", key, "It prints to stdout, which carries the protocol. Use logging.")
    if (reason := facts["unavailable"]) and not facts["tools"]:
        yield Problem("warning", key, f"It adds no tool to check until it is set up. Add them in any case. {reason}")
    for warning in facts["warnings"]:
        yield Problem("error", key, warning)
    for tool in facts["tools"]:
        yield from _of_tool(key, tool)


def _of_tool(key: str, tool: JSON) -> Iterator[Problem]:
    name = str(tool.get("name"))
    if not _NAME.fullmatch(name) or len(name) > _LONGEST_NAME:
        yield Problem(
            "error", name, f"Clients may refuse this name. Use up to {_LONGEST_NAME} letters, digits, _ and -."
        )
    elif not name.startswith(f"{key}_"):
        yield Problem("warning", name, f"This name could clash with another plugin's. Begin it with {key}_.")
    if not str(tool.get("description") or "").strip():
        yield Problem("error", name, "It has no description. Give its function a docstring.")
    for field in ("inputSchema", *(["outputSchema"] if "outputSchema" in tool else [])):
        if fault := _fault(tool.get(field), needs_object=field == "inputSchema"):
            yield Problem("error", name, f"Its {field} is invalid: {fault}.")


def _fault(schema: Any, *, needs_object: bool) -> str | None:
    if not isinstance(schema, dict) or (needs_object and schema.get("type") != "object"):
        return 'it must have "type": "object"'
    try:
        validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        return f"{'.'.join(map(str, error.path))}: {error.message}"
    unknown = set(schema.get("required", ())) - set(schema.get("properties", ()))
    return f"it requires {', '.join(sorted(unknown))}, which it does not define" if unknown else None
