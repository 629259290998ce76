"""What a server offers: fetched page by page, and rid of what would break clients."""

from collections.abc import Callable

from kota_core import JSON, LinkError, ProtocolError
from kota_core.wire import METHOD_NOT_FOUND
from kota_toolbox._upstream.items import well_formed
from kota_toolbox._upstream.peer import Peer

# For each list: its method, the capability that announces it, and the field that names an item.
LISTS = {
    "tools": ("tools/list", "tools", "name"),
    "prompts": ("prompts/list", "prompts", "name"),
    "resources": ("resources/list", "resources", "uri"),
    "resourceTemplates": ("resources/templates/list", "resources", "uriTemplate"),
}
MOST_ITEMS = 100_000
_MOST_PAGES = 20_000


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
            if not peer.failure and (not declared or getattr(error, "code", None) == METHOD_NOT_FOUND):
                break
            raise
        for item in page[key] if isinstance(page.get(key), list) else ():
            if usable := well_formed(item, naming, is_tool=key == "tools"):
                items.setdefault(usable[naming], usable)
            else:
                name = item.get(naming) if isinstance(item, dict) else None
                warn(f"lists a malformed item in {key}, {str(name)[:80]!r}, which is left out.")
        if not isinstance(cursor := page.get("nextCursor"), str) or not cursor:
            break
        if cursor in cursors or len(items) > MOST_ITEMS or len(cursors) > _MOST_PAGES:
            warn(f"has a list of {key} that does not end. The first {len(items)} are used.")
            break
        cursors.add(cursor)
        params = {"cursor": cursor}
    return list(items.values())


def capabilities_of(hello: JSON) -> JSON:
    given = hello.get("capabilities")
    return {key: value for key, value in given.items() if isinstance(value, dict)} if isinstance(given, dict) else {}
