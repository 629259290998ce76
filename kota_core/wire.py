"""The facts of JSON-RPC and MCP that plugins share: error codes, versions, `_meta` keys, and a call's outcome.

Tests hold them equal to the official SDK's, which is too slow to import at launch.
"""

import asyncio
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Literal, TypeAlias

from kota_core._base.errors import INTERNAL_ERROR

__all__ = [
    "CAPABILITIES_KEY",
    "CLIENT_INFO_KEY",
    "DESCRIBE_METHOD",
    "HANDSHAKE_VERSIONS",
    "HEADER_MISMATCH",
    "INTERNAL_ERROR",
    "INVALID_PARAMS",
    "INVALID_REQUEST",
    "LOG_LEVEL_KEY",
    "METHOD_NOT_FOUND",
    "MISSING_CAPABILITY",
    "NAME_FIELDS",
    "NOTIFY_METHOD",
    "OVERLOADED",
    "PARKED_PREFIX",
    "PARSE_ERROR",
    "RELATED_TASK_KEY",
    "RESOURCE_NOT_FOUND",
    "ROUTE_METHOD",
    "SERVER_INFO_KEY",
    "STATELESS_VERSIONS",
    "SUBSCRIPTION_KEY",
    "UNSUPPORTED_VERSION",
    "VERSION_KEY",
    "Outcome",
    "error_result",
    "outcome_of",
    "parked_on",
]

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
RESOURCE_NOT_FOUND = -32002
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022
OVERLOADED = -31000
"""KOTA's own, outside the range that JSON-RPC and MCP reserve."""

HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
STATELESS_VERSIONS = ("2026-07-28",)

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
CLIENT_INFO_KEY = "io.modelcontextprotocol/clientInfo"
LOG_LEVEL_KEY = "io.modelcontextprotocol/logLevel"
SERVER_INFO_KEY = "io.modelcontextprotocol/serverInfo"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"
RELATED_TASK_KEY = "io.modelcontextprotocol/related-task"

NAME_FIELDS: Mapping[str, str] = MappingProxyType(
    {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
    | dict.fromkeys(("tasks/get", "tasks/update", "tasks/cancel"), "taskId")
)
"""For each method, the field of its params that a stateless HTTP request repeats in the header `Mcp-Name`."""

DESCRIBE_METHOD = "kota/tool"
"""KOTA's own request for the definition of one tool, listed or not: `{name}` gives `{tool}`."""
NOTIFY_METHOD = "kota/notification"
"""The `method` of a call that stands for a notification to a server that is served alone: `{method, params}`."""
ROUTE_METHOD = "kota/route"
"""The `method` of a call that stands for a request to an HTTP route that is bound to a tool."""

PARKED_PREFIX = "kota-parked:"
"""Begins the `requestState` of a call that waits in a gateway for its stateless client's answer."""

Outcome: TypeAlias = Literal["ok", "error", "cancelled"]


def outcome_of(ending: Mapping[str, Any] | BaseException) -> Outcome:
    """How a call ended, from its result or from what it raised."""
    if isinstance(ending, BaseException):
        return "cancelled" if isinstance(ending, asyncio.CancelledError) else "error"
    return "error" if ending.get("isError") else "ok"


def error_result(message: str) -> dict[str, Any]:
    """A tool's result that tells the model of a failure."""
    return {"content": [{"type": "text", "text": message}], "isError": True}


def parked_on(params: Mapping[str, Any]) -> str | None:
    """For the retry of a parked call, the `process.id` of the gateway in which it waits."""
    state = params.get("requestState")
    return state.split(":")[1] if type(state) is str and state.startswith(PARKED_PREFIX) else None
