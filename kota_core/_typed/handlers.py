"""The handlers behind a bundle's tools, prompts and resources: a call in, a result in wire form out."""

import base64
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from kota_core._api.call import Call, Handler
from kota_core._base.errors import NotConnected, ProtocolError, Refusal, ToolError, explain
from kota_core._base.json import JSON, encode_json
from kota_core._typed.functions import TypedFunction, to_json, tool_result
from kota_core._typed.workers import Workers
from kota_core.wire import INVALID_PARAMS, METHOD_NOT_FOUND, error_result

_LONGEST_ERROR, _KEPT_OF_ERROR = 16_000, 1000


async def _run(workers: Workers, function: Callable[..., Any], call: Call, keywords: JSON) -> Any:
    is_one_of_many = call.gateway.process.is_resident and call.connection.has_own_servers
    if (call.caller.permits is None and not is_one_of_many) or inspect.iscoroutinefunction(function):
        return await workers.run(partial(function, **keywords))
    async with workers.share_of(call.session.id if is_one_of_many else call.caller.name):
        return await workers.run(partial(function, **keywords))


def _shortened(message: str) -> str:
    """An error may quote an argument of any size. Its cause is at one end, and its fix at the other."""
    if len(message) <= _LONGEST_ERROR:
        return message
    return f"{message[:_KEPT_OF_ERROR]}… ({len(message):,} characters) …{message[-_KEPT_OF_ERROR:]}"


def tool_handler(workers: Workers, function: Callable[..., Any], typed: TypedFunction) -> Handler:
    async def handle(call: Call) -> JSON:
        try:
            return await tool_result(await _run(workers, function, call, await typed.keywords(call)))
        except (ProtocolError, NotConnected, Refusal):
            raise
        except Exception as error:
            return error_result(_shortened(call.gateway.secrets.redact(explain(error, call.entry.name))))

    return handle


def prompt_handler(workers: Workers, function: Callable[..., Any], typed: TypedFunction) -> Handler:
    async def handle(call: Call) -> JSON:
        if call.method == "completion/complete":
            return {"completion": {"values": []}}
        try:
            messages = await _run(workers, function, call, await typed.keywords(call))
        except ToolError as error:
            raise ProtocolError(INVALID_PARAMS, str(error)) from None
        if isinstance(messages, str):
            messages = [{"role": "user", "content": {"type": "text", "text": messages}}]
        return {"description": call.entry.definition["description"], "messages": messages}

    return handle


def resource_handler(workers: Workers, function: Callable[..., Any], typed: TypedFunction, mime_type: str) -> Handler:
    async def handle(call: Call) -> JSON:
        if call.method in ("resources/subscribe", "resources/unsubscribe"):
            return {}  # the session keeps it
        if call.method != "resources/read":
            raise ProtocolError(INVALID_PARAMS, f"{call.entry.name} is no skill and no directory.")
        value = await _run(workers, function, call, await typed.keywords(call))
        if isinstance(value, bytes):
            body = {"blob": base64.b64encode(value).decode()}
        else:
            body = {"text": value if isinstance(value, str) else encode_json(await to_json(value)).decode()}
        return {"contents": [{"uri": call.entry.name, "mimeType": mime_type, **body}]}

    return handle


async def route_only(call: Call) -> JSON:
    """A route's entry exists for access checks; MCP cannot reach it."""
    raise ProtocolError(METHOD_NOT_FOUND, f"{call.entry.name} is an HTTP route.")
