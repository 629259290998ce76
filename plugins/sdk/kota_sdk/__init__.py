"""Run servers of the official SDK as bundles."""

from collections.abc import Callable
from typing import Any

from kota_core import Bundle, hookimpl

__all__: list[str] = []


def _host(bundle: Bundle, server: Any) -> None:
    from kota_sdk._server import SdkServer

    hosted = SdkServer(server, bundle)
    bundle.add_source(hosted)
    bundle.add_lifespan(hosted.running)
    if server.instructions:
        bundle.add_instructions(server.instructions)


@hookimpl
def kota_server_hosts() -> list[Callable[[Bundle, Any], None]]:
    return [_host]
