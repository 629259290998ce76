"""`kota call` through a running gateway. It lives for one call, so it uses the HTTP client that loads fastest."""

import contextlib
import http.client
from argparse import Namespace
from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from kota_bridge._targets import Address, given
from kota_core import (
    JSON,
    Gateway,
    KotaError,
    ProtocolError,
    __version__,
    decode_json,
    encode_json,
    http_client_options,
    wire,
)
from kota_toolkit import call_from_shell

_CONNECT_SECONDS = 10


class _Client:
    def __init__(self, gateway: Gateway, address: Address, query: Mapping[str, str]) -> None:
        self._url = urlsplit(address.with_query(query))
        self._headers = {"Content-Type": "application/json", "Accept": "application/json"}
        self._headers |= {"Authorization": f"Bearer {address.token}"} if address.token else {}
        host, port = self._url.hostname or "", self._url.port
        if self._url.scheme == "https":
            trust = http_client_options(gateway.environ)["verify"]
            self._connection: http.client.HTTPConnection = http.client.HTTPSConnection(
                host, port, timeout=_CONNECT_SECONDS, context=trust
            )
        else:
            self._connection = http.client.HTTPConnection(host, port, timeout=_CONNECT_SECONDS)

    @contextlib.contextmanager
    def session(self) -> Iterator[None]:
        client = {"name": "kota call", "version": __version__}
        self.request(
            "initialize", {"protocolVersion": wire.HANDSHAKE_VERSIONS[-1], "capabilities": {}, "clientInfo": client}
        )
        try:
            yield
        finally:
            with contextlib.suppress(KotaError):
                self._connection.close()  # after Ctrl-C it is still waiting
                self._send("DELETE", b"")  # which cancels the call

    def request(self, method: str, params: JSON) -> JSON:
        status, body = self._send("POST", encode_json({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
        if status == 401:
            raise KotaError(
                "The gateway refused this client (HTTP 401). Set MCP_AUTH_TOKEN to a token that it accepts."
            )
        try:
            response = decode_json(body)
            if "error" in response:
                raise ProtocolError.from_wire(response["error"])
            return dict(response["result"])
        except (ValueError, KeyError, TypeError):
            raise KotaError(f"The gateway answered HTTP {status}, and not in MCP. Check the URL.") from None

    def _send(self, verb: str, body: bytes) -> tuple[int, bytes]:
        try:
            self._connection.request(verb, f"{self._url.path}?{self._url.query}", body, self._headers)
            if self._connection.sock and verb == "POST":
                self._connection.sock.settimeout(None)  # the gateway times its servers
            answer = self._connection.getresponse()
            if session := answer.getheader("Mcp-Session-Id"):
                self._headers["Mcp-Session-Id"] = session
            return answer.status, answer.read()
        except (OSError, http.client.HTTPException) as error:
            raise KotaError(f"The gateway at {self._url.netloc} did not answer: {error}. Is it running?") from None


async def call(gateway: Gateway, query: Mapping[str, str], arguments: Namespace) -> int:
    async def request(method: str, params: JSON) -> JSON:
        return client.request(method, params)

    client = _Client(gateway, given(gateway, arguments.connect), query)
    with client.session():
        return await call_from_shell(arguments, request)
