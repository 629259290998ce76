"""Keeping back a call that was made by a definition which its server no longer has.

Lists come from a cache until a server starts, and a server that `npx` fetches may have changed meanwhile.
"""

from kota_core import JSON, Call, Entry, Refusal, encode_json
from kota_toolbox._upstream.server import Server

_NOT_READ_BY_A_MODEL = ("_meta", "icons")


def check_current(server: Server, listing: JSON | None, listed: JSON, call: Call) -> None:
    """`listed` is the tool or prompt as `listing` had it when its entry was made. Call this once the server runs."""
    offer, entry, own = server.offer, call.entry, listed["name"]
    if offer.listing is not listing:
        now = next((item for item in offer.items(f"{entry.kind}s") if item["name"] == own), None)
        if now is None:
            raise Refusal(f"{server.config.name} no longer has {entry.own_name}. Nothing was run.")
        if _essence(now, call) != _essence(listed, call):
            raise _outdated(call, "has changed since it was listed")
    if entry.kind == "tool" and own in offer.dropped and (gone := offer.dropped[own].intersection(call.arguments)):
        current = next((tool for tool in offer.items("tools") if tool["name"] == own), listed)
        if gone := gone.difference(current["inputSchema"].get("properties") or ()):
            raise _outdated(call, f"no longer takes {', '.join(sorted(gone))}")


def _essence(item: JSON, call: Call) -> JSON:
    """A command or a program goes by the arguments alone."""
    if not call.from_client:
        return {key: item.get(key) for key in ("inputSchema", "arguments")}
    return {key: value for key, value in item.items() if key not in _NOT_READ_BY_A_MODEL}


def _outdated(call: Call, problem: str) -> Refusal:
    current: Entry | None = call.gateway.catalog.get(call.entry.name) if call.entry.kind == "tool" else None
    is_alone = call.caller.endpoint and call.caller.endpoint.server
    name = call.entry.own_name if is_alone else call.entry.name
    if current is None or current.source != call.entry.source or not call.gateway.gate.permits(current, call.caller):
        return Refusal(f"{name} {problem}, so nothing was run. List it again.")
    shown = {key: value for key, value in current.definition.items() if key in ("description", "inputSchema")}
    return Refusal(f"{name} {problem}, so nothing was run. If it still fits, call it by: {encode_json(shown).decode()}")
