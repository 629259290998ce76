"""The rules of MCP that only the server side needs."""

import secrets
from typing import Any

from kota_core._base.errors import ProtocolError
from kota_core._base.json import JSON
from kota_core.wire import (
    CAPABILITIES_KEY,
    INVALID_PARAMS,
    LOG_LEVEL_KEY,
    MISSING_CAPABILITY,
    SERVER_INFO_KEY,
    STATELESS_VERSIONS,
    UNSUPPORTED_VERSION,
    VERSION_KEY,
)

LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
CAPABILITY_OF_REQUEST = {
    "elicitation/create": "elicitation",
    "sampling/createMessage": "sampling",
    "roots/list": "roots",
}
LISTEN_FLAGS = {
    "notifications/tools/list_changed": "toolsListChanged",
    "notifications/prompts/list_changed": "promptsListChanged",
    "notifications/resources/list_changed": "resourcesListChanged",
}
"""The notifications of a changed list, each with the flag by which a stateless client asks for it."""
RESOURCE_UPDATED = "notifications/resources/updated"
FOR_THE_GATEWAY = frozenset({"notifications/initialized", "notifications/roots/list_changed"})
"""The client's notifications that are not passed on as they are."""
HANDSHAKE_ONLY = frozenset(
    {"initialize", "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"}
    | {"tasks/list", "tasks/result"}
)
STATELESS_ONLY = frozenset({"server/discover", "subscriptions/listen", "tasks/update"})
CACHEABLE = frozenset(
    {"server/discover", "tools/list", "prompts/list", "resources/list", "resources/templates/list", "resources/read"}
    | {"skills/list", "skills/get"}
)
RESUMABLE = frozenset({"tools/call", "prompts/get", "resources/read"})


def check_envelope(meta: Any) -> None:
    """Refuse a stateless request whose `_meta` lacks a required field."""
    for key, kind in ((VERSION_KEY, str), (CAPABILITIES_KEY, dict)):
        if type(meta) is not dict or type(meta.get(key)) is not kind:
            raise ProtocolError(INVALID_PARAMS, f"params._meta: {key} is missing or has the wrong type.")
    if meta.get(LOG_LEVEL_KEY) not in (None, *LOG_LEVELS):
        raise ProtocolError(INVALID_PARAMS, f"params._meta: {LOG_LEVEL_KEY} is one of {', '.join(LOG_LEVELS)}.")


def check_version(version: str) -> None:
    """Refuse a stateless request of a version that KOTA does not speak."""
    if version not in STATELESS_VERSIONS:
        data = {"supported": list(STATELESS_VERSIONS), "requested": version}
        raise ProtocolError(UNSUPPORTED_VERSION, "Unsupported protocol version", data)


def elicitation_for(params: JSON, capability: Any, *, stateless: bool) -> JSON:
    """The params as a client of this era takes them. Refuses a mode that it has not declared."""
    mode = "url" if params.get("mode") == "url" else "form"
    declared = [each for each in ("form", "url") if isinstance(capability, dict) and each in capability]
    if mode not in (declared or ["form"]):
        page = f" Ask the user to open {params.get('url')}" if mode == "url" else ""
        data: JSON = {"requiredCapabilities": {"elicitation": {mode: {}}}}
        code = MISSING_CAPABILITY if stateless else INVALID_PARAMS
        raise ProtocolError(code, f"The client does not support elicitation by {mode}.{page}", data)
    if mode == "form":
        return params
    if stateless:
        return {key: value for key, value in params.items() if key != "elicitationId"}
    return {"elicitationId": secrets.token_hex(16), **params}


def in_stateless_form(method: str, result: JSON, signature: JSON | None) -> JSON:
    """A result with the fields that the stateless era requires. Those that it has already stay."""
    meta = result.get("_meta")
    result = {"resultType": "complete", **result}
    if signature:
        result["_meta"] = {SERVER_INFO_KEY: signature, **(meta if type(meta) is dict else {})}
    if method in CACHEABLE and result["resultType"] == "complete":
        # What a list holds depends on the caller, and may change at any moment.
        result.setdefault("ttlMs", 0)
        result.setdefault("cacheScope", "private")
    return result


def error_response(request_id: Any, error: ProtocolError) -> JSON:
    """The response that carries this error."""
    return {"jsonrpc": "2.0", "id": request_id, "error": error.to_wire()}


def notification(method: str, params: JSON) -> JSON:
    return {"jsonrpc": "2.0", "method": method, "params": params}
