"""The ASGI application: /health, /mcp, and the routes of bundles."""

import time
from collections.abc import Mapping

from kota_core import Gateway, encode_json
from kota_core.wire import INVALID_REQUEST
from kota_serve import _pacing as pacing
from kota_serve._admission import Admission
from kota_serve._asgi import JSON_TYPE, Receive, Refusal, Request, Scope, Send, encode_headers
from kota_serve._routes import Routes
from kota_serve._streamable import StreamableHttp
from kota_serve._visits import Visits


class HttpApp:
    def __init__(self, gateway: Gateway, admission: Admission, options: Mapping[str, str]) -> None:
        self.mcp = StreamableHttp(gateway, options)
        self._visits = Visits(gateway, admission)
        self._routes = Routes(gateway, self._visits)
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
                await self.mcp.handle(request, await self._visits.admit(request))
            else:
                await respond_by_route(self._routes, request)
        except Refusal as refusal:
            if request.visit and refusal.status != 429:
                request.visit.charge(pacing.REFUSAL_SECONDS)
            await refuse(request, refusal)
        finally:
            if request.visit:
                # A body that came in chunks, with no length, could not be charged beforehand.
                request.visit.charge(max(request.size - request.declared_size, 0) * pacing.SECONDS_PER_BYTE)
                request.visit.leave()


async def respond_by_route(routes: Routes, request: Request) -> None:
    response = await routes.respond(request, request.scope["path"])
    extra = encode_headers({"x-content-type-options": "nosniff", **response.headers})
    await request.respond(response.status, response.body, extra)


async def refuse(request: Request, refusal: Refusal) -> None:
    body = {"jsonrpc": "2.0", "id": None, "error": {"code": INVALID_REQUEST, "message": str(refusal)}}
    await request.respond(refusal.status, encode_json(body), [JSON_TYPE, *encode_headers(refusal.headers)])
