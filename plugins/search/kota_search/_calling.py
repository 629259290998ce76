"""The tools `kota_call` and `kota_call_readonly`."""

from functools import partial

from kota_core import JSON, Call, ProtocolError, Refusal, Tool, ToolError, wire
from kota_search._arguments import advice_after_failure, plain_mistakes, schema_reminder

_SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "description": "The tool's name, as kota_search gave it."},
        "arguments": {"type": "object", "additionalProperties": True, "description": "As its inputSchema asks."},
    },
    "required": ["name"],
}


def calling_tools(source: str) -> list[Tool]:
    """Their schema is not enforced by the core, because the usual misshapen calls need answers of their own."""
    return [
        Tool(
            name=name,
            definition={
                "name": name,
                "description": description,
                "inputSchema": _SCHEMA,
                "annotations": {"readOnlyHint": read_only, "destructiveHint": not read_only},
            },
            handler=partial(_call, read_only=read_only),
            source=source,
            listed=False,
            essential=True,
            read_only=read_only,
        )
        for name, read_only, description in (
            ("kota_call", False, "Run a tool that kota_search found, and return its result."),
            ("kota_call_readonly", True, "Like kota_call, only for tools marked read_only. Prefer it for those."),
        )
    ]


async def _call(call: Call, *, read_only: bool) -> JSON:
    if not isinstance(name := call.arguments.get("name"), str):
        raise ToolError(f'{call.entry.name} needs {{"name": "<a name from kota_search>", "arguments": {{…}}}}.')
    arguments = call.inner_arguments("name")
    try:
        tool = await call.find_tool(name)
    except ProtocolError as error:
        # As a result, which every client shows to its model.
        raise ToolError(f"{error.message} Find tools with kota_search.") from None
    if read_only and not tool.read_only:
        raise Refusal(f"{tool.name} is not known to be read-only, so it was not run. Use kota_call.")
    if mistakes := plain_mistakes(tool, arguments):
        raise ToolError(f"Nothing was run: {'; '.join(mistakes)}. {schema_reminder(tool)}")
    try:
        result = await call.forward(tool.name, arguments)
    except ProtocolError as error:
        if error.code != wire.INVALID_PARAMS:
            raise
        raise ToolError(f"{error.message}\n{schema_reminder(tool)}") from None
    if result.get("isError") and (advice := await advice_after_failure(tool, arguments)):
        return {**result, "content": [*result.get("content", ()), {"type": "text", "text": advice}]}
    return result
