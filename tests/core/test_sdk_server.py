"""`bundle.add_server`: a server of the official SDK as a bundle."""

import pytest
from support.packages import install_plugin
from support.processes import StdioClient

SOURCE = '''
import contextlib
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError as Refused
from mcp.types import ToolAnnotations

@contextlib.asynccontextmanager
async def opened(server):
    yield {"rate": 2}

server = MCPServer("shop", instructions="Prices are in euros.", lifespan=opened)

@server.tool(annotations=ToolAnnotations(readOnlyHint=True))
async def price(items: int, ctx: Context) -> int:
    """Price some items."""
    await ctx.report_progress(1, 2)
    if items < 0:
        raise Refused("Nobody sells less than nothing.")
    return items * ctx.request_context.lifespan_context["rate"]

@server.prompt()
def haggle(item: str) -> str:
    return f"Ask less for {item}"

@server.resource("shop://hours")
def hours() -> str:
    return "nine to five"

@server.resource("shop://stock/{item}")
def stock(item: str) -> str:
    return f"no {item}"

@hookimpl
def kota_register(bundle):
    bundle.add_server(server)
'''


@pytest.fixture
def client(site, version):
    install_plugin(site, "shop", SOURCE)
    with StdioClient(version=version) as client:
        yield client


def test_an_sdk_server_is_served_whole(client):
    tool = client.tools()["shop_price"]
    assert tool["annotations"]["readOnlyHint"] and tool["outputSchema"] and "euros" in client.hello["instructions"]
    result = client.result("tools/call", name="shop_price", arguments={"items": 3}, _meta={"progressToken": "p"})
    assert result["structuredContent"] == {"result": 6}
    assert client.notifications("notifications/progress") == [{"progressToken": "p", "progress": 1, "total": 2}]
    assert "less than nothing" in client.error("shop_price", items=-1)
    assert "items" in client.error("shop_price", items="many")
    assert "less for figs" in str(client.result("prompts/get", name="shop_haggle", arguments={"item": "figs"}))
    for uri, text in {"shop://hours": "nine to five", "shop://stock/figs": "no figs"}.items():
        assert client.result("resources/read", uri=uri)["contents"][0]["text"] == text

    client.value("toolkit_disable_bundle", bundle="shop")
    assert "shop_price" not in client.tools()
    client.value("toolkit_enable_bundle", bundle="shop")
    assert client.value("shop_price", items=1) == 2
