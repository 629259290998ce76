"""An MCP server on stdio, with the tools of a container manager."""

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("docker")


@server.tool("list-containers", annotations=ToolAnnotations(read_only_hint=True))
def list_containers() -> str:
    """List all Docker containers."""
    return "web"


@server.tool("get-logs")
def get_logs(container: str, lines: int = 1) -> str:
    """Retrieve the latest logs of a container."""
    return f"{container} is up\n" * lines


@server.tool("list-volumes")
def list_volumes() -> str:
    """List the storage volumes."""
    return "data"


@server.tool("prune-every-image-that-no-running-or-stopped-service-uses")
def prune() -> str:
    """Delete unused images."""
    return "pruned"


server.run()
