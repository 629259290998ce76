"""The connector for servers that run as child processes."""

from kota_core import Bundle, Connector, hookimpl
from kota_stdio._connector import StdioConnector

__all__: list[str] = []


@hookimpl
def kota_connectors(bundle: Bundle) -> list[Connector]:
    connector = StdioConnector(bundle.gateway)
    bundle.add_lifespan(connector.running)
    return [connector]
