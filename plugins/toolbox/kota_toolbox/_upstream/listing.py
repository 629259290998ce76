"""What a server offers: fetched page by page, and rid of what would break clients."""

import asyncio
import importlib
from collections.abc import Callable

from kota_core import JSON, LinkError, ProtocolError, encode_json
from kota_core.wire import METHOD_NOT_FOUND
from kota_toolbox._upstream.eras import for_handshake_client
from kota_toolbox._upstream.greeting import wants_credentials
from kota_toolbox._upstream.items import well_formed
from kota_toolbox._upstream.peer import Peer
from kota_toolbox._upstream.persona import APPS, SKILLS, TASKS

# For each list: its method, the capability that announces it, and the field that names an item.
LISTS = {
    "tools": ("tools/list", "tools", "name"),
    "prompts": ("prompts/list", "prompts", "name"),
    "resources": ("resources/list", "resources", "uri"),
    "resourceTemplates": ("resources/templates/list", "resources", "uriTemplate"),
}
_KNOWN_CAPABILITIES = {"tools", "prompts", "resources", "completions", "logging", "tasks", "experimental", "extensions"}
MOST_ITEMS = 100_000
_MOST_PAGES = 20_000
_ITEMS_IN_ONE_TURN = 100


async def fetch(peer: Peer, key: str, timeout: float, warn: Callable[[str], None]) -> list[JSON]:
    """Every page of one list."""
    method, capability, naming = LISTS[key]
    declared = capability in capabilities_of(peer.hello)
    if not declared and key != "tools":  # some servers have tools, and forget to say so
        return []
    items: dict[str, JSON] = {}
    cursors: set[str] = set()
    params: JSON = {}
    while True:
        try:
            page = await peer.request(method, peer.own_params(params), timeout if declared else 2)
        except (ProtocolError, LinkError) as error:
            has_none = not declared or getattr(error, "code", None) == METHOD_NOT_FOUND
            if not peer.failure and (has_none or params.get("cursor") == "") and not wants_credentials(error):
                break
            raise
        known = len(items)
        if not params:
            peer.list_fields[key] = unknown_fields(page, key, "nextCursor")
        for number, item in enumerate(page[key] if isinstance(page.get(key), list) else (), 1):
            if number % _ITEMS_IN_ONE_TURN == 0:
                await asyncio.sleep(0)  # other calls go on meanwhile
            if usable := well_formed(item, naming, is_tool=key == "tools"):
                items.setdefault(usable[naming], usable)
            else:
                name = item.get(naming) if isinstance(item, dict) else None
                warn(f"lists a malformed item in {key}, {str(name)[:80]!r}, which is left out.")
        # An empty cursor is a cursor; but some servers end with one, and answer it with the first page or an error.
        if not isinstance(cursor := page.get("nextCursor"), str) or (
            params.get("cursor") == "" and known == len(items) > 0
        ):
            break
        if cursor == "" and cursor in cursors:
            break
        if cursor in cursors or len(items) > MOST_ITEMS or len(cursors) > _MOST_PAGES:
            warn(f"has a list of {key} that does not end. The first {len(items)} are used.")
            break
        cursors.add(cursor)
        params = {"cursor": cursor}
    if key == "tools" and peer.stateless and not peer.is_local:
        return await _without_bad_headers(list(items.values()), warn)
    return list(items.values())


async def _without_bad_headers(tools: list[JSON], warn: Callable[[str], None]) -> list[JSON]:
    """Over HTTP, a tool that wants an argument repeated in a header that cannot be made must be left out."""
    if b'"x-mcp-header"' not in encode_json(tools):
        return tools
    sdk, kept = await asyncio.to_thread(importlib.import_module, "mcp.shared.inbound"), []
    for tool in tools:
        if (reason := sdk.find_invalid_x_mcp_header(tool["inputSchema"])) is None:
            kept.append(tool)
        else:
            warn(f"lists the tool {tool['name'][:80]!r}, which is left out: {reason[:300]}.")
    return kept


def capabilities_of(hello: JSON) -> JSON:
    given = hello.get("capabilities")
    declared = given.items() if isinstance(given, dict) else ()
    return {
        key: (value or {}) if key in _KNOWN_CAPABILITIES else value
        for key, value in declared
        if isinstance(value, dict) or value == [] or key not in _KNOWN_CAPABILITIES
    }


def waits_to_be_called(capabilities: JSON) -> bool:
    """Whether a server says nothing unless it is asked. What KOTA does not know may be a way to push messages."""
    return (
        not capabilities.keys().isdisjoint(("tools", "prompts", "resources"))
        and capabilities.keys() <= _KNOWN_CAPABILITIES
        and not capabilities.get("experimental")
        and capabilities.get("extensions", {}).keys() <= {APPS, SKILLS, TASKS}
    )


def unknown_fields(result: JSON, *known: str) -> JSON:
    """What a result has beside these, and beside what its era adds to every one."""
    if not isinstance(result.get("_meta", {}), dict):
        result = {**result, "_meta": {}}
    return {key: value for key, value in for_handshake_client(result).items() if key not in known}
