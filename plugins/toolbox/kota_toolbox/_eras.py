"""What differs between the handshake era and the stateless one, on the way to a server and back."""

import kota_core
from kota_core import JSON, Call

HANDSHAKE_VERSION = "2025-11-25"
STATELESS_VERSION = "2026-07-28"
CLIENT_INFO = {"name": "kota", "version": kota_core.__version__}

_META = "io.modelcontextprotocol/"
VERSION_KEY, CAPABILITIES_KEY = f"{_META}protocolVersion", f"{_META}clientCapabilities"
RELATED_TASK_KEY = f"{_META}related-task"
TASKS, APPS = f"{_META}tasks", f"{_META}ui"
_ENVELOPE = {VERSION_KEY, CAPABILITIES_KEY, f"{_META}clientInfo", f"{_META}logLevel"}

# Servers list other tools for other capabilities, so all are offered the same, whoever the client is.
OFFERED: JSON = {
    "elicitation": {"form": {}, "url": {}},
    "sampling": {},
    "extensions": {APPS: {"mimeTypes": ["text/html;profile=mcp-app"]}},
}


def offered(*, roots: bool) -> JSON:
    return {**OFFERED, "roots": {"listChanged": True}} if roots else OFFERED


def for_handshake_server(params: JSON) -> JSON:
    """A stateless client's params, without what only its era has."""
    meta = {key: value for key, value in params.get("_meta", {}).items() if key not in _ENVELOPE}
    rest = {key: value for key, value in params.items() if key not in ("_meta", "requestState", "inputResponses")}
    return {**rest, "_meta": meta} if meta else rest


def for_stateless_server(params: JSON, call: Call | None, *, roots: bool) -> JSON:
    """Params with the envelope. A client's own call states that client's capabilities."""
    capabilities = {key: value for key, value in (call.capabilities if call else OFFERED).items() if key != "roots"}
    if call and not call.stateless:
        # Tasks differ between the eras, so this client must get plain results.
        extensions = {key: value for key, value in capabilities.pop("extensions", {}).items() if key != TASKS}
        capabilities = {key: value for key, value in capabilities.items() if key != "tasks"}
        capabilities |= {"extensions": extensions} if extensions else {}
        params = {key: value for key, value in params.items() if key != "task"}
    meta = {f"{_META}clientInfo": CLIENT_INFO, **(params.get("_meta") or {}), VERSION_KEY: STATELESS_VERSION}
    meta[CAPABILITIES_KEY] = {**capabilities, "roots": {}} if roots else capabilities
    if call and call.log_level:
        meta[f"{_META}logLevel"] = call.log_level
    return {**params, "_meta": meta}


def for_handshake_client(result: JSON) -> JSON:
    """A stateless server's result, without what only its era has."""
    dropped = ["resultType", "ttlMs", "cacheScope", "_meta"]
    if not isinstance(result.get("structuredContent", {}), dict):
        dropped.append("structuredContent")  # these clients refuse any but an object; the text has the same
    meta = {key: value for key, value in (result.get("_meta") or {}).items() if key != f"{_META}serverInfo"}
    return {key: value for key, value in result.items() if key not in dropped} | ({"_meta": meta} if meta else {})
