"""Answering a request to a bundle's HTTP route."""

import logging
import re
from functools import cache

from attrs import evolve

from kota_core import JSON, Call, Caller, Entry, Gateway, HttpRequest, HttpResponse, KotaError, ProtocolError, acting_as
from kota_core.transport import ROUTES, Route
from kota_core.wire import ROUTE_METHOD
from kota_serve._admission import is_local
from kota_serve._asgi import Refusal, Request
from kota_serve._visits import Visits

_ANONYMOUS = Caller("anonymous", lambda _: False)
_FORBIDDEN = "This caller may not use this route."


@cache
def _pattern(path: str) -> re.Pattern[str]:
    from starlette.routing import compile_path  # slow to import, and many gateways serve only /mcp

    return compile_path(path)[0]


class Routes:
    def __init__(self, gateway: Gateway, visits: Visits) -> None:
        self._gateway = gateway
        self._visits = visits

    async def respond(self, request: Request, path: str) -> HttpResponse:
        method, headers, gateway = request.scope["method"], request.headers, self._gateway
        route, params = self._match(method, path)
        caller, governing, permitted = _ANONYMOUS, None, True
        if not route.public:
            browser = method == "GET" and "text/html" in headers.get("accept", "")
            caller = await self._visits.admit(request, browser=browser)
            with acting_as(caller.user):
                governing = gateway.catalog.get(route.tool) if route.tool else route.entry
            if route.for_users and not route.tool:
                permitted = caller.user is not None
            else:
                permitted = governing is not None and gateway.gate.permits(governing, caller)
            # A denied request to a tool's route goes on, without its body, to be refused on the record.
            if governing is None or not (permitted or route.tool):
                raise Refusal(403, _FORBIDDEN)
        body = await request.body(gateway.process.settings.max_request_bytes) if permitted else b""
        asked = HttpRequest(
            method=method,
            path=path,
            params=params,
            query=request.query,
            headers=headers,
            body=body,
            caller=caller,
            is_local=is_local(request),
        )
        try:
            with acting_as(caller.user):
                if governing and route.tool:
                    return await self._as_call(route, governing, asked)
                return await route.respond(asked)
        except Exception as error:
            if not permitted:
                raise Refusal(403, _FORBIDDEN) from None
            # The call path has logged what it passes on as a cause.
            cause = error.__cause__ if route.tool and isinstance(error, ProtocolError) and error.__cause__ else error
            if isinstance(cause, KotaError):
                return HttpResponse.json({"error": gateway.secrets.redact(str(cause))}, cause.http_status)
            if cause is error:
                logging.getLogger("kota").error("%s failed", route.entry.name, exc_info=error)
            return HttpResponse.json({"error": "The route failed. The gateway's log has the cause."}, 500)

    async def _as_call(self, route: Route, tool: Entry, request: HttpRequest) -> HttpResponse:
        """Take the call path, so that the limits and the record of the tool hold for its route."""
        responses: list[HttpResponse] = []

        async def handle(_: Call) -> JSON:
            responses.append(await route.respond(request))
            return {"content": [], "isError": responses[-1].status >= 400}

        params = {"name": tool.name, "arguments": {**request.query, **request.params}}
        await self._gateway.request(ROUTE_METHOD, params, caller=request.caller, entry=evolve(tool, handler=handle))
        # An interceptor may answer in the handler's place.
        return responses[-1] if responses else HttpResponse.json({"error": _FORBIDDEN}, 403)

    def _match(self, method: str, path: str) -> tuple[Route, dict[str, str]]:
        allowed: list[str] = []
        for route in self._gateway.collect(ROUTES):
            if match := _pattern(route.entry.name).fullmatch(path):
                if method in route.methods:
                    return route, match.groupdict()
                allowed += route.methods
        if allowed:
            raise Refusal(405, f"This route takes {', '.join(allowed)}.", {"allow": ", ".join(allowed)})
        raise Refusal(404, "No such route. MCP is at /mcp.")
