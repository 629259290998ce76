"""`kota call`."""

import asyncio
import contextlib
import json
import logging
import sys
import textwrap
from argparse import Action, ArgumentParser, Namespace
from collections.abc import Awaitable, Callable
from typing import Any

from kota_core import JSON, Command, Gateway, ProtocolError, new_gateway, print_json, printable
from kota_core.transport import add_endpoint_flags
from kota_core.wire import DESCRIBE_METHOD, INVALID_PARAMS
from kota_toolkit import _assignments as assignments
from kota_toolkit._shell import shell_caller


class _Help(Action):
    def __call__(self, parser: ArgumentParser, namespace: Namespace, *_: Any) -> None:
        if namespace.tool is None:
            parser.print_help()
            parser.exit()
        namespace.describe = True


def _configure(parser: ArgumentParser) -> None:
    about = "show this; after TOOL, describe that tool"
    parser.add_argument("-h", "--help", action=_Help, dest="describe", nargs=0, default=False, help=about)
    tool = parser.add_argument("tool", metavar="TOOL")
    about = "key=value, key=@FILE, key:=JSON, or a JSON object; - reads one from stdin"
    words = parser.add_argument("words", metavar="ARGUMENT", nargs="*", default=[], help=about)
    vars(tool)["completer"], vars(words)["completer"] = _complete_tool, _complete_argument
    add_endpoint_flags(parser, views=False)


async def _call(gateway: Gateway, arguments: Namespace) -> int:
    async def request(method: str, params: JSON) -> JSON:
        with contextlib.redirect_stdout(sys.stderr):
            return await gateway.request(method, params, caller=caller, client="kota call")

    output = sys.stdout
    with contextlib.redirect_stdout(sys.stderr):
        async with gateway:
            caller = await shell_caller(gateway, arguments)
            try:
                with contextlib.redirect_stdout(output):
                    return await call_from_shell(arguments, request)
            except ProtocolError:
                for cause in _possible_causes(gateway, arguments.tool):
                    print(f"kota: {printable(cause)}")
                raise


def _possible_causes(gateway: Gateway, tool: str) -> list[str]:
    """Why a tool may be missing. This command logs no warnings, and one of them often says why."""
    own = [each for each in gateway.bundles.describe()["bundles"] if tool.startswith(f"{each['key']}_")]
    causes = [why for each in own if (why := each.get("error", each.get("unavailable")))]
    return causes or ([] if logging.getLogger("kota").isEnabledFor(logging.WARNING) else gateway.process.warnings[-5:])


async def call_from_shell(arguments: Namespace, request: Callable[[str, JSON], Awaitable[JSON]]) -> int:
    """Do what `kota call` does, for a plugin that brings its own way to a gateway. Returns the exit code."""
    try:
        definition: JSON = {}
        if arguments.describe or any(map(assignments.is_assignment, arguments.words)):
            try:
                definition = (await request(DESCRIBE_METHOD, {"name": arguments.tool}))["tool"]
            except ProtocolError as error:
                # The call gets the same refusal, and so its record.
                if arguments.describe or error.code != INVALID_PARAMS:
                    raise
        if arguments.describe:
            print_json(definition) if arguments.json else print(printable(_help_of(definition)))
            return 0
        given = assignments.arguments_of(arguments.words, definition.get("inputSchema", {}))
        result = await request("tools/call", {"name": arguments.tool, "arguments": given})
    except assignments.WrongWords as error:
        print(f"kota: {printable(str(error))}", file=sys.stderr)
        return 2
    except ProtocolError as error:
        if arguments.json:
            print_json({"error": error.to_wire()})
        raise
    failed = bool(result.get("isError"))
    if arguments.json:
        print_json(result)
    elif not result.get("content") and "structuredContent" in result:
        print_json(result["structuredContent"])
    else:
        for block in result.get("content") or ():  # a pipe gets a result exactly
            text, is_aside = _as_text(block), failed or block.get("_meta") == {"kota/note": True}
            stream = sys.stderr if is_aside else sys.stdout
            print(printable(text) if is_aside or stream.isatty() else text, file=stream)
    return int(failed)


def _as_text(block: JSON) -> str:
    inner = block.get("resource", block)
    label = " ".join(str(part) for part in (block.get("type"), inner.get("mimeType"), inner.get("uri")) if part)
    return str(inner["text"]) if "text" in inner else f"[{label}; see --json]"


def _help_of(tool: JSON) -> str:
    schema = tool.get("inputSchema", {})
    required, usage, lines = schema.get("required") or (), ["usage: kota call", tool["name"]], []
    for name, field in assignments.properties_of(schema).items():
        options = list(assignments.options_of(field, schema))
        kinds = map(_plain, assignments.choices_of(options) or assignments.types_of(options) or ["value"])
        notes = [str(each["description"]) for each in options if each.get("description")][:1]
        notes += [f"Default: {_plain(each['default'])}." for each in options if each.get("default") is not None][:1]
        usage += [f"{name}=…"] * (name in required)
        lines += [f"  {name}={'|'.join(kinds)}{'  (required)' * (name in required)}"]
        lines += textwrap.wrap(" ".join(notes), 100, initial_indent=" " * 6, subsequent_indent=" " * 6)
    usage += ["[key=value …]"] * (len(assignments.properties_of(schema)) > len(usage) - 2)
    parts = [
        " ".join(usage),
        str(tool.get("description") or "").strip(),
        "\n".join(["arguments:", *lines] if lines else []),
    ]
    return "\n\n".join(filter(None, parts))


def _plain(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _known_tools(arguments: Namespace) -> dict[str, JSON]:
    """From the cache, so that a press of Tab starts no server."""

    async def read() -> dict[str, JSON]:
        async with new_gateway(config=getattr(arguments, "config", None)) as gateway:
            return {
                name: tool.definition for name, tool in gateway.tools(await shell_caller(gateway, arguments)).items()
            }

    return asyncio.run(read())


def _complete_tool(parsed_args: Namespace, **_: object) -> dict[str, str]:
    tools = _known_tools(parsed_args).items()
    return {name: printable(str(tool.get("description") or "")).partition("\n")[0][:80] for name, tool in tools}


def _complete_argument(prefix: str, parsed_args: Namespace, **_: object) -> list[str]:
    schema = _known_tools(parsed_args).get(parsed_args.tool, {}).get("inputSchema", {})
    fields, (name, equals, _text) = assignments.properties_of(schema), prefix.partition("=")
    if not equals:
        return [printable(f"{each}=") for each in fields]
    options = list(assignments.options_of(fields.get(name), schema))
    values = assignments.choices_of(options) or [True, False] * ("boolean" in assignments.types_of(options))
    return [printable(f"{name}={_plain(value)}") for value in values]


# A call's own failure is in its result, and what is wrong elsewhere is no concern of it.
CALL = Command(
    "call", "Call one tool, opening its toolbox if needed.", _call, _configure, group="Use", log_level="error"
)
