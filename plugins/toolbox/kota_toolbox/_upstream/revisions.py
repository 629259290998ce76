"""Offering a strict older server only what its revision of the protocol knew."""

from collections.abc import Collection

from kota_core import JSON, ProtocolError
from kota_core.wire import HANDSHAKE_VERSIONS

# For each revision, the client's capabilities and their fields; None keeps all fields. The oldest gets the least that
# will do, as the last resort.
_KNOWN: dict[str, dict[str, tuple[str, ...] | None]] = {
    "2025-11-25": {"roots": None, "sampling": None, "elicitation": None, "tasks": None, "experimental": None},
    "2025-06-18": {"roots": ("listChanged",), "sampling": (), "elicitation": ()},
    "2025-03-26": {"roots": ("listChanged",), "sampling": ()},
    "2024-11-05": {"roots": ("listChanged",)},
}


def as_in_revision(params: JSON, revision: str) -> JSON:
    """The params of `initialize`, as a client of that time would have sent them."""
    known, capabilities = _KNOWN[revision], {}
    for name, given in params["capabilities"].items():
        if name in known and isinstance(given, dict):
            kept = known[name]
            capabilities[name] = given if kept is None else {key: given[key] for key in kept if key in given}
    client = {key: params["clientInfo"][key] for key in ("name", "version")}
    return {"protocolVersion": revision, "capabilities": capabilities, "clientInfo": client}


def versions_named_in(error: BaseException) -> list[object]:
    """Those that a refusal says the server supports."""
    named = error.data.get("supported") if isinstance(error, ProtocolError) and isinstance(error.data, dict) else None
    return named if isinstance(named, list) else []


def next_revision(tried: Collection[str | None], supported: Collection[object]) -> str | None:
    """The newest that is left to offer, of those that the server has named if it has. None when all are spent."""
    untried = (each for each in reversed(HANDSHAKE_VERSIONS) if each not in tried)
    return next((each for each in untried if each in supported or not supported), None)
