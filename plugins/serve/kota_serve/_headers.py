"""What a stateless request repeats of its body in its headers."""

import asyncio
import base64
import importlib
from collections.abc import Awaitable, Mapping
from weakref import WeakKeyDictionary

from kota_core import JSON, Call, Entry, Handler, ProtocolError, encode_json, wire
from kota_core.transport import check_envelope, check_version
from kota_core.wire import INVALID_REQUEST, METHOD_NOT_FOUND

_mirrors_arguments: WeakKeyDictionary[Entry, bool] = WeakKeyDictionary()


class Sent:
    """A connection's state: the headers of its one request, if that is stateless."""

    headers: dict[str, str] | None = None


def check_headers(message: JSON, headers: Mapping[str, str]) -> None:
    """A stateless request repeats parts of its body in headers, for proxies to route by. They must agree."""
    if "method" not in message:
        raise ProtocolError(INVALID_REQUEST, "A stateless client sends no responses.")
    method, params = message["method"], message["params"]
    check_envelope(params.get("_meta"))
    version = params["_meta"][wire.VERSION_KEY]
    pairs = [("MCP-Protocol-Version", headers.get("mcp-protocol-version"), version)]
    pairs.append(("Mcp-Method", headers.get("mcp-method"), method))
    if method in wire.NAME_FIELDS and (name := params.get(wire.NAME_FIELDS[method])) is not None:
        pairs.append(("Mcp-Name", _decoded(headers.get("mcp-name", "")), name))
    for header, sent, in_body in pairs:
        if sent is None or sent.strip() != str(in_body).strip():
            raise ProtocolError(wire.HEADER_MISMATCH, f"The {header} header is missing, or differs from the body.")
    check_version(version)
    if method == "initialize":
        raise ProtocolError(METHOD_NOT_FOUND, "Method not found in this version of the protocol: initialize")


def _decoded(value: str) -> str | None:
    if not (value.startswith("=?base64?") and value.endswith("?=")):
        return value
    try:
        return base64.b64decode(value[9:-2], validate=True).decode()
    except ValueError:
        return None


def check_mirrored_arguments(call: Call, proceed: Handler) -> Awaitable[JSON]:
    """The interceptor for the arguments that a tool wants in headers."""
    if call.stateless and call.method == "tools/call" and call.parent is None:
        if (mirrors := _mirrors_arguments.get(tool := call.entry)) is None:
            mirrors = _mirrors_arguments[tool] = b'"x-mcp-header"' in encode_json(tool.definition)
        if mirrors and (headers := call.connection.state(Sent).headers) is not None:
            return _if_mirrored(call, headers, proceed)
    return proceed(call)


async def _if_mirrored(call: Call, headers: dict[str, str], proceed: Handler) -> JSON:
    inbound = await asyncio.to_thread(importlib.import_module, "mcp.shared.inbound")
    schema, arguments = call.entry.definition["inputSchema"], call.sent.get("arguments") or {}
    if refusal := inbound.validate_mcp_param_headers(schema, arguments, headers):
        raise ProtocolError(refusal.code, refusal.message)
    return await proceed(call)
