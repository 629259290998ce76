"""A handshake-era server's error that the user must visit a URL first, for clients that have no such error."""

from kota_core import JSON, Call, ProtocolError, ToolError

URL_REQUIRED = -32042


def passes_to(call: Call) -> bool:
    return not call.stateless and _opens_urls(call)


async def have_visited(call: Call, error: ProtocolError, *, may_ask: bool) -> None:
    """Return when the user has agreed to each visit. Otherwise raise a `ToolError` that tells of them."""
    given = error.data.get("elicitations") if isinstance(error.data, dict) else None
    visits: list[JSON] = [each for each in given if isinstance(each, dict)] if isinstance(given, list) else []
    if visits and may_ask and _opens_urls(call):
        for visit in visits:
            if (await call.ask("elicitation/create", {**visit, "mode": "url"})).get("action") != "accept":
                raise ToolError("Nothing was run: the user declined to open the page that the server requires.")
        return
    pages = "".join(f"\n{each.get('url')} ({each.get('message')})" for each in visits)
    raise ToolError(f"{error.message}\nNothing was run. Ask the user to open this, and then call again:{pages}")


def _opens_urls(call: Call) -> bool:
    modes = call.capabilities.get("elicitation")
    return isinstance(modes, dict) and "url" in modes
