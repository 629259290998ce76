"""What differs between the handshake era and the stateless one, on the way to a server and back."""

from kota_core import JSON, Call, wire
from kota_toolbox._upstream.persona import TASKS

STATELESS_VERSION = wire.STATELESS_VERSIONS[-1]
_ENVELOPE = {wire.VERSION_KEY, wire.CAPABILITIES_KEY, wire.CLIENT_INFO_KEY, wire.LOG_LEVEL_KEY}


def capabilities_for(capabilities: JSON, *, stateless: bool) -> JSON:
    """Without the other era's tasks, which differ too much to translate."""
    if stateless:
        return {key: value for key, value in capabilities.items() if key != "tasks"}
    if not isinstance(given := capabilities.get("extensions"), dict) or TASKS not in given:
        return capabilities
    rest = {key: value for key, value in capabilities.items() if key != "extensions"}
    return rest | ({"extensions": kept} if (kept := {key: given[key] for key in given if key != TASKS}) else {})


def for_handshake_server(params: JSON) -> JSON:
    """A stateless client's params, without what only its era has."""
    meta = {key: value for key, value in params.get("_meta", {}).items() if key not in _ENVELOPE}
    rest = {key: value for key, value in params.items() if key not in ("_meta", "requestState", "inputResponses")}
    return {**rest, "_meta": meta} if meta else rest


def for_stateless_server(params: JSON, call: Call | None, client_info: JSON, offered: JSON) -> JSON:
    """Params with the envelope. A client's own call states that client's capabilities, but for its roots."""
    capabilities = {key: value for key, value in (call.capabilities if call else offered).items() if key != "roots"}
    if call and not call.stateless:  # this client must get plain results
        capabilities = capabilities_for(capabilities_for(capabilities, stateless=True), stateless=False)
        params = {key: value for key, value in params.items() if key != "task"}
    meta = {wire.CLIENT_INFO_KEY: client_info, **(params.get("_meta") or {}), wire.VERSION_KEY: STATELESS_VERSION}
    meta[wire.CAPABILITIES_KEY] = {**capabilities, "roots": {}} if "roots" in offered else capabilities
    if call and call.log_level:
        meta[wire.LOG_LEVEL_KEY] = call.log_level
    return {**params, "_meta": meta}


def for_handshake_client(result: JSON) -> JSON:
    """A stateless server's result, without what only its era has."""
    dropped = ["resultType", "ttlMs", "cacheScope", "_meta"]
    if not isinstance(result.get("structuredContent", {}), dict):
        dropped.append("structuredContent")  # these clients refuse any but an object; the text has the same
    meta = {key: value for key, value in (result.get("_meta") or {}).items() if key != wire.SERVER_INFO_KEY}
    return {key: value for key, value in result.items() if key not in dropped} | ({"_meta": meta} if meta else {})
