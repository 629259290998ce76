"""A REST API in the shape of an MCP server."""

import asyncio
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import httpx2

from kota_core import (
    JSON,
    Gateway,
    LinkError,
    LinkEvents,
    ServerSpec,
    ToolError,
    current_user,
    http_client_options,
    printable,
    user_folder,
    wire,
)
from kota_openapi._addresses import base_url, same_origin
from kota_openapi._calling.credentials import Credentials, Tokens
from kota_openapi._calling.requests import Requests
from kota_openapi._calling.results import failure, result_of
from kota_openapi._calling.service import SAFE_METHODS, UNCERTAIN, Service
from kota_openapi._description.loading import Loaded, load
from kota_openapi._description.sources import Job

_TRUST_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS")
_WARNINGS_SHOWN = 5
_MOST_CALLS = 1000


async def open_link(gateway: Gateway, server: ServerSpec, events: LinkEvents) -> "ApiLink":
    options, credentials = server.options, Credentials(server.options, gateway.secrets)
    location, configured = options["openapi"], options.get("baseUrl")
    gateway.secrets.add_arguments([location, configured or ""])
    may_sign_in = not configured or same_origin(configured, location)
    job = Job(
        location=location,
        home=os.fspath(gateway.home),
        environ={name: server.environ[name] for name in _TRUST_VARIABLES if name in server.environ},
        headers=credentials.headers if may_sign_in else {},
        query=credentials.query if may_sign_in else {},
        fixed=credentials.places(),
    )
    loaded = await load(job, user_folder(gateway.cache_dir, current_user()))
    credentials.hide_keys(loaded.facts["keys"])
    _report(gateway, server.name, loaded.facts["warnings"], events)
    base, oauth = base_url(configured, location, loaded.facts["servers"]), options.get("oauth")
    tokens = Tokens(oauth, base, loaded.facts["token_url"], credentials) if isinstance(oauth, dict) else None

    def new_client() -> httpx2.AsyncClient:
        # The entry's `timeout` ends a call that takes too long.
        return httpx2.AsyncClient(timeout=httpx2.Timeout(None, connect=10), **http_client_options(server.environ, base))

    service = Service(await asyncio.to_thread(new_client), credentials, tokens, server.max_message_bytes)
    return ApiLink(events, loaded, Requests(loaded, base), service, credentials.own.redact)


def _report(gateway: Gateway, name: str, warnings: list[str], events: LinkEvents) -> None:
    for number, warning in enumerate(map(printable, warnings)):
        events.log(warning)
        if number < _WARNINGS_SHOWN and current_user() is None:
            gateway.warn(f"{name}: {warning}")
    if len(warnings) > _WARNINGS_SHOWN and current_user() is None:
        gateway.warn(f"{name}: {len(warnings)} operations are left out in all. `kota logs {name}` names them.")


class ApiLink:
    def __init__(
        self, events: LinkEvents, loaded: Loaded, requests: Requests, service: Service, redact: Callable[[str], str]
    ) -> None:
        self._events, self._operations, self._requests = events, loaded.operations, requests
        self._service, self._redact = service, redact
        self._is_a_users = current_user() is not None
        self._calls: dict[Any, asyncio.Task[JSON]] = {}

    def send(self, message: JSON) -> None:
        method, params = message.get("method"), message.get("params") or {}
        if method == "notifications/cancelled" and (call := self._calls.get(params.get("requestId"))):
            call.cancel()
        elif method and "id" in message:
            if len(self._calls) >= _MOST_CALLS:
                raise LinkError(f"has {_MOST_CALLS:,} calls waiting. Try again later.", delivered=False)
            call = self._calls[message["id"]] = asyncio.create_task(self._answer(method, params))
            call.add_done_callback(partial(self._deliver, message["id"]))

    async def close(self) -> None:
        for call in self._calls.values():
            call.cancel()
        await self._service.close()

    def _deliver(self, number: Any, call: asyncio.Task[JSON]) -> None:
        del self._calls[number]
        if call.cancelled():
            return
        if isinstance(error := call.exception(), LinkError):
            self._events.failed(number, error)
        elif error:
            self._events.failed(number, LinkError(self._redact(f"could not make the request: {error}")))
        else:
            self._events.received({"jsonrpc": "2.0", "id": number, **call.result()})

    async def _answer(self, method: str, params: JSON) -> JSON:
        match method:
            case "initialize":
                # With listChanged the gateway trusts the list until it is told otherwise.
                hello = {"capabilities": {"tools": {"listChanged": True}}, "serverInfo": {"name": "openapi"}}
                return {"result": {"protocolVersion": params["protocolVersion"], **hello}}
            case "ping":
                return {"result": {}}
            case "tools/list":
                return {"result": {"tools": [each["tool"] for each in self._operations.values()]}}
            case "tools/call" if params.get("name") in self._operations:
                return {"result": await self._call(self._operations[params["name"]], params.get("arguments") or {})}
            case "tools/call":
                return {"error": {"code": wire.INVALID_PARAMS, "message": f"Unknown tool: {params.get('name')}"}}
        return {"error": {"code": wire.METHOD_NOT_FOUND, "message": "Method not found"}}

    async def _call(self, operation: JSON, arguments: JSON) -> JSON:
        try:
            reply = await self._service.send(request := self._requests.build(operation, arguments))
        except ToolError as error:
            return failure(self._redact(str(error)))
        response = reply.response
        # The user is led to connect, and the call is then repeated. After a 303 it has been carried out already.
        if self._is_a_users and response.status_code == 401 and response.request.method == request.method:
            raise LinkError("refuses the credentials.", unauthorized=True)
        try:
            return result_of(reply, operation["headers"], self._redact)
        except Exception as error:  # whatever else is odd about it, the service has answered
            advice = "" if request.method in SAFE_METHODS else f" {UNCERTAIN}"
            return failure(
                f"The service answered {reply.status}, which cannot be read ({type(error).__name__}).{advice}"
            )
