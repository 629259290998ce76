"""The ASGI application: /health, /mcp, and the routes of bundles."""

import time
from collections.abc import Mapping
from functools import partial

from kota_core._entries import OWNER, Caller
from kota_core._errors import INVALID_REQUEST, KotaError
from kota_core._json import encode_json
from kota_core._routes import HttpRequest, HttpResponse, Route
from kota_core._server.admission import Admission
from kota_core._server.asgi import JSON_TYPE, Receive, Refusal, Request, Scope, Send, encode_headers
from kota_core._server.server import Server
from kota_core._server.streamable import StreamableHttp

_ANONYMOUS = Caller("anonymous", lambda _: False)


class HttpApp:
    def __init__(self, server: Server, admission: Admission, options: Mapping[str, str]) -> None:
        self.mcp = StreamableHttp(server, options)
        self._gateway = server.gateway
        self._admission = admission
        self._started = time.monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, path = Request(scope, receive, send), scope["path"]
        headers = request.headers
        try:
            if path == "/health":
                uptime = round(time.monotonic() - self._started, 3)
                await request.respond(200, encode_json({"status": "ok", "uptime": uptime}), [JSON_TYPE])
                return
            self._admission.check_origin(headers.get("host", ""), headers.get("origin"))
            if path in ("/mcp", "/mcp/"):
                caller = await self._admission.caller(headers.get("authorization"))
                if caller is not OWNER:
                    request.still_admitted = partial(self._admission.still_admits, headers.get("authorization"))
                await self.mcp.handle(request, caller)
            else:
                response = await self._route(request, path)
                extra = encode_headers({"x-content-type-options": "nosniff", **response.headers})
                await request.respond(response.status, response.body, extra)
        except Refusal as refusal:
            body = {"jsonrpc": "2.0", "id": None, "error": {"code": INVALID_REQUEST, "message": str(refusal)}}
            await request.respond(refusal.status, encode_json(body), [JSON_TYPE, *encode_headers(refusal.headers)])

    async def _route(self, request: Request, path: str) -> HttpResponse:
        method, headers = request.scope["method"], request.headers
        route, params = self._match(method, path)
        caller = _ANONYMOUS
        if not route.public:
            browser = method == "GET" and "text/html" in headers.get("accept", "")
            caller = await self._admission.caller(headers.get("authorization"), browser=browser)
            governing = self._gateway._catalog.tools.get(route.tool) if route.tool else route.entry
            if governing is None or not self._gateway.gate.permits(governing, caller):
                raise Refusal(403, "This caller may not use this route.")
        body = await request.body(self._gateway._options.max_request_bytes)
        try:
            return await route.respond(
                HttpRequest(
                    method=method,
                    path=path,
                    params=params,
                    query=request.query,
                    headers=headers,
                    body=body,
                    caller=caller,
                )
            )
        except Exception as error:
            message = self._gateway._path.explain(error, route.entry.name)
            if isinstance(error, KotaError):
                return HttpResponse.json({"error": message}, 400)
            return HttpResponse.json({"error": "The route failed. The gateway's log has the cause."}, 500)

    def _match(self, method: str, path: str) -> tuple[Route, dict[str, str]]:
        allowed: list[str] = []
        for bundle in self._gateway._loader.active.values():
            for route in bundle._routes:
                if match := route.pattern.fullmatch(path):
                    if method in route.methods:
                        return route, match.groupdict()
                    allowed += route.methods
        if allowed:
            raise Refusal(405, f"This route takes {', '.join(allowed)}.", {"allow": ", ".join(allowed)})
        raise Refusal(404, "No such route. MCP is at /mcp.")
