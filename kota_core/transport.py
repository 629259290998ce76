"""What a plugin needs to serve clients over a transport of its own. It opens connections with `gateway.connect`."""

from kota_core._api.hookspecs import AUTHENTICATORS, ROUTES
from kota_core._api.programs import Programs
from kota_core._api.routes import Route
from kota_core._api.sessions import working_for
from kota_core._api.transport import OpenConnection, Reply, Running
from kota_core._base.threads import follow_callers_onto_threads
from kota_core._cli.main import main
from kota_core._cli.serving import add_endpoint_flags, endpoint_options, stop_on_signals
from kota_core._dispatch.endpoints import check_endpoint
from kota_core._mcp.line_client import LineClient
from kota_core._mcp.messages import BadMessage, read_message, write_response
from kota_core._mcp.protocol import LISTEN_FLAGS, check_envelope, check_version, error_response

__all__ = [
    "AUTHENTICATORS",
    "LISTEN_FLAGS",
    "ROUTES",
    "BadMessage",
    "LineClient",
    "OpenConnection",
    "Programs",
    "Reply",
    "Route",
    "Running",
    "add_endpoint_flags",
    "check_endpoint",
    "check_envelope",
    "check_version",
    "endpoint_options",
    "error_response",
    "follow_callers_onto_threads",
    "main",
    "read_message",
    "stop_on_signals",
    "working_for",
    "write_response",
]
