"""Who asks when a command is typed."""

from argparse import Namespace

from kota_core import Caller, Endpoint, Gateway
from kota_core.transport import check_endpoint, endpoint_options


async def shell_caller(gateway: Gateway, arguments: Namespace) -> Caller:
    """The owner, in this folder and at the endpoint that the flags choose. The gateway must have started."""
    await check_endpoint(gateway, endpoint := Endpoint.of(endpoint_options(arguments, here=True)))
    return Caller(endpoint=endpoint)
