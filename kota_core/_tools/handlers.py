"""The handlers behind a bundle's tools, prompts and resources: a call in, a result in wire form out."""

import base64
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from kota_core._call import Call
from kota_core._entries import Handler
from kota_core._errors import INVALID_PARAMS, METHOD_NOT_FOUND, ProtocolError, ToolError
from kota_core._json import JSON, encode_json
from kota_core._path import error_result
from kota_core._tools.functions import TypedFunction, to_json, tool_result

if TYPE_CHECKING:
    from kota_core._plugins.bundle import Bundle


async def _run(bundle: "Bundle", function: Callable[..., Any], keywords: JSON) -> Any:
    return await bundle._run(partial(function, **keywords))


def tool_handler(bundle: "Bundle", function: Callable[..., Any], typed: TypedFunction) -> Handler:
    async def handle(call: Call) -> JSON:
        try:
            return await tool_result(await _run(bundle, function, await typed.keywords(call, call.arguments)))
        except ProtocolError:
            raise
        except Exception as error:
            return error_result(call.gateway._path.explain(error, call.entry.name))

    return handle


def prompt_handler(bundle: "Bundle", function: Callable[..., Any], typed: TypedFunction) -> Handler:
    async def handle(call: Call) -> JSON:
        if call.method == "completion/complete":
            return {"completion": {"values": []}}
        try:
            messages = await _run(bundle, function, await typed.keywords(call, call.arguments))
        except ToolError as error:
            raise ProtocolError(INVALID_PARAMS, str(error)) from None
        if isinstance(messages, str):
            messages = [{"role": "user", "content": {"type": "text", "text": messages}}]
        return {"description": call.entry.definition["description"], "messages": messages}

    return handle


def resource_handler(bundle: "Bundle", function: Callable[..., Any], typed: TypedFunction, mime_type: str) -> Handler:
    async def handle(call: Call) -> JSON:
        if call.method != "resources/read":
            return {}  # a subscription, which the session keeps
        value = await _run(bundle, function, await typed.keywords(call, {}))
        if isinstance(value, bytes):
            body = {"blob": base64.b64encode(value).decode()}
        else:
            body = {"text": value if isinstance(value, str) else encode_json(await to_json(value)).decode()}
        return {"contents": [{"uri": call.entry.name, "mimeType": mime_type, **body}]}

    return handle


async def route_only(call: Call) -> JSON:
    """A route's entry exists for access checks; MCP cannot reach it."""
    raise ProtocolError(METHOD_NOT_FOUND, f"{call.entry.name} is an HTTP route.")
